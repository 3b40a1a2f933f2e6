"""The Device list follows the workers, without a reload."""

from playwright.sync_api import expect

from tasks.client import Jobs
from tests.support.deployment import configured, secure_redis
from tests.support.jobs import submission
from tests.support.processes import Server
from tests.web.support import PATIENCE_SECONDS, SPINNING_KERNEL, Playground


def test_a_machine_appears_with_its_queue_and_goes_when_it_dies(browser, tmp_path):
    def role(name, url, *arguments, **environment):
        environment |= {"LOWERLAB_REDIS_URL": url, "LOWERLAB_HEARTBEAT_SECONDS": "4", "LOWERLAB_RUN_SECONDS": "300"}
        return Server(tmp_path / name, *arguments, environment=environment)

    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with (
        secure_redis(configured(tmp_path)) as redis,
        role("local", redis.plain_url, "worker", OCL_ICD_VENDORS=str(tmp_path), LOWERLAB_NO_INSTALL="1"),
        role("web", redis.plain_url, "web", "--bind", "0") as web,
        browser.new_context(viewport={"width": 1280, "height": 720}) as context,
    ):
        lab, jobs = Playground(context.new_page()), Jobs(redis.plain_url)
        lab.page.goto(web.url)
        lab.wait_until_done()
        picker = lab.page.locator("[name=device]")
        choices = picker.locator("option")
        expect(choices).to_have_text(["Automatic"])

        with role("remote", redis.url, "worker", "--only", "run", "--device", "portable") as remote:
            device = jobs.devices()[0].device
            expect(choices).to_have_text(["Automatic", f"CPU · {device.name} · 0 waiting"])
            expect(picker).to_have_value("")
            with lab.new_job():
                picker.select_option(device.id)
            expect(lab.status).to_contain_text("atches")

            for seed in range(3):
                jobs.submit(submission(SPINNING_KERNEL.replace("2000000000, ", f"{2000000000 + seed}, ")))
            expect(choices.last).to_contain_text("2 waiting")
            remote.process.kill()

        expect(choices).to_have_text(["Automatic", f"Offline · {device.name}"])
        expect(picker).to_have_value(device.id)
        lab.run()
        expect(lab.page.get_by_text("no OpenCL device").first).to_be_visible()
        picker.select_option("")
        picker.focus()
        expect(choices).to_have_text(["Automatic"])
        assert lab.console_errors == []
