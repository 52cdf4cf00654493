site_name: sagafit
theme: readthedocs

nav:
  - index.md
  - Guides:
      - guides/text.md
      - guides/biomarkers.md
      - guides/tariff.md
      - guides/clinical.md
  - Linear models:
      - estimators.md
      - migration.md
      - robust.md
      - survival.md
      - multi-task.md
      - penalties.md
      - smoothing.md
      - frames.md
      - formulas.md
      - selection.md
      - results.md
      - inference.md
      - certificate.md
      - model-files.md
      - extending.md
      - dask.md
  - The command:
      - command.md
      - data-files.md
  - Finite sums:
      - finite-sums.md
      - textbook-methods.md
      - delay.md
      - finite-sum-benchmarks.md
  - Reference:
      - api.md
      - checkpoints.md
      - benchmarks.md
      - engine.md

validation:
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
