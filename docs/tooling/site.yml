# Paths here start at the folder that holds docs/.
site_name: lowerlab manual
site_dir: build/manual
exclude_docs: /tooling/
strict: true
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }

theme: { name: null, custom_dir: docs/tooling/theme, locale: en }
hooks: [docs/tooling/hooks.py]
plugins:
  - search: { separator: '[\s\-_./`=,()]+' }
markdown_extensions:
  - attr_list
  - codehilite: { guess_lang: false }
  - def_list
  - tables: { use_align_attribute: true } # the playground's content security policy admits no style attribute
  - toc: { permalink: "#", toc_depth: 3 }

nav:
  - index.md
  - Guide:
      - guide/tour.md
      - Exploring:
          - guide/following.md
          - guide/scripts.md
          - guide/models.md
          - guide/timing.md
          - guide/gpus.md
          - guide/memory.md
          - guide/schedules.md
          - guide/kernels.md
          - guide/tuning.md
          - guide/placement.md
          - guide/export.md
      - Reporting a bug:
          - guide/debugging.md
          - guide/tvm.md
          - guide/capture.md
          - guide/sharing.md
      - Teaching:
          - guide/lessons.md
          - guide/presenting.md
  - Reference:
      - Ways in:
          - reference/page.md
          - reference/command.md
          - reference/python.md
          - reference/http.md
          - reference/options.md
          - reference/settings.md
      - Programs:
          - reference/pasting.md
          - reference/tvmscript.md
          - reference/relax.md
          - reference/operators.md
          - reference/number-types.md
          - reference/relay.md
          - reference/dumps.md
          - reference/onnx.md
          - reference/onnx-conformance.md
          - reference/pytorch.md
      - Compiling:
          - reference/passes.md
          - reference/stages.md
          - reference/placement.md
          - reference/gpus.md
          - reference/drivers.md
          - reference/mac.md
          - reference/memory.md
          - reference/libraries.md
          - reference/schedules.md
          - reference/tuning.md
          - reference/tvm.md
          - reference/tvm-corpus.md
          - reference/capture.md
      - Results:
          - reference/diagnostics.md
          - reference/judging.md
          - reference/timings.md
          - reference/report.md
          - reference/links.md
          - reference/viewer.md
          - reference/export.md
          - reference/lessons.md
  - Hosting:
      - hosting/install.md
      - hosting/workers.md
      - hosting/configure.md
      - hosting/secure.md
      - hosting/backup.md
      - hosting/upgrade.md
      - hosting/watch.md
  - Internals:
      - How it works:
          - internals/architecture.md
          - internals/ir.md
          - internals/evaluator.md
          - internals/host-abi.md
          - internals/tvm.md
          - internals/service.md
          - internals/confinement.md
          - internals/reuse.md
          - internals/performance.md
          - internals/waiting.md
          - internals/glossary.md
      - Changing it:
          - internals/add-a-pass.md
          - internals/add-an-operator.md
          - internals/add-a-library.md
          - internals/add-an-engine.md
          - internals/page.md
          - internals/testing.md
