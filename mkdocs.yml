site_name: spacy-selective
site_description: Know which of a model's answers to trust.
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [scripts/site_hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The theme would load its fonts from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.integrate]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [scripts/site_hooks.py]
            docstring_section_style: list
            filters: ["!^_", "!^(adding|more|to_dict)$"]  # Those of Judgement are private.
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start: README.md
  - Ways in:
      - docs/routing.md
      - docs/calibrating.md
      - docs/other-models.md
      - docs/llm-labels.md
      - docs/entities.md
  - Other jobs:
      - docs/tags.md
      - docs/duplicates.md
      - docs/redaction.md
      - docs/wrong-labels.md
  - In use:
      - docs/thresholds.md
      - docs/serving.md
      - docs/production.md
      - docs/review.md
      - docs/new-labels.md
      - docs/cascades.md
      - docs/distilling.md
  - Reference:
      - docs/glossary.md
      - Attributes and settings: docs/reference.md
      - commands.md
      - functions.md
      - docs/data-formats.md
      - docs/reference/models.md
      - docs/reference/confidence.md
      - docs/reference/guarantees.md
      - docs/training.md
      - docs/reference/llms.md
      - docs/reference/entities.md
      - docs/reference/masks.md
      - docs/reference/tags.md
      - docs/reference/matching.md
      - docs/reference/review.md
      - docs/reference/corrections.md
      - docs/reference/cascades.md
      - docs/reference/running.md
      - docs/reference/server.md
      - CHANGELOG.md
  - Background:
      - docs/benchmarks.md
      - docs/methods.md
      - docs/paper.md
      - assets/README.md
      - docs/architecture.md
      - CONTRIBUTING.md
