site_name: widemargin
site_dir: build/site
use_directory_urls: false  # so that the pages open from the disk
strict: true
theme:
  name: readthedocs
  highlightjs: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false  # parameters are in a class's docstring, and types in signatures
            filters:  # leave out what only the pipeline calls
              - "!^_"
              - "!^(check_.*|cross_validate_path|effective_gamma|fit_(with_details|scaled|sigmoids|path)|is_.*|objective)$"
              - "!^(score_batches|score_decisions|transform_and_score)$"
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Tutorials:
      - tutorials/credit.md
      - tutorials/spam.md
      - tutorials/scikit-learn.md
  - From a file:
      - command-line.md
      - files.md
      - features.md
      - validation.md
      - decisions.md
      - explaining.md
      - production.md
      - large-data.md
  - Learners:
      - linear.md
      - kernel.md
      - online.md
      - boosting.md
      - neighbors.md
      - gpu.md
  - Reference:
      - api.md
      - scikit-learn.md
      - libsvm.md
      - model-file.md
      - benchmarks.md
  - Contributing:
      - architecture.md
      - adding-a-loss.md
