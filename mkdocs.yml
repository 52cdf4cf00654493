site_name: sagafit
theme: readthedocs

nav:
  - index.md
  - Guides:
      - guides/text.md
      - guides/biomarkers.md
      - guides/tariff.md
  - Linear models:
      - estimators.md
      - penalties.md
      - frames.md
      - selection.md
      - results.md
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
