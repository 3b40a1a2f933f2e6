from web.server.static_files import STATIC


def test_the_page_gets_every_sheet_but_the_viewers_in_one_answer_that_a_browser_can_keep(api):
    answer = api.get("/static/css/page.css")
    assert answer.headers.get_content_type() == "text/css"
    left_out = [sheet.name for sheet in (STATIC / "css").iterdir() if sheet.read_bytes() not in answer.body]
    assert left_out == ["viewer.css"]
    assert api.get("/static/css/page.css", {"If-None-Match": answer.headers["ETag"]}).status == 304
    assert api.get("/static/css/page.css", {"If-None-Match": '"another"'}).body == answer.body
