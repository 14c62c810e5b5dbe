# The manual as a site: `make docs`. Paths are from the top of the repository (see docs/site_hooks.py).
site_name: dbnav
site_description: Dynamic Bayesian networks for Python
site_dir: build/site
use_directory_urls: false
strict: true

validation:
  omitted_files: warn  # a page that `nav` lacks fails the build
  unrecognized_links: warn
  anchors: warn

# The examples, and the pages that show a source file, are reached by links.
not_in_nav: |
  /examples/
  *.*.md

nav:
  - Home: README.md
  - Tutorials:
      - docs/installing.md
      - docs/tutorial.md
      - lessons/README.md
      - docs/models.md
      - docs/gallery.md
      - docs/coming-from.md
  - Guides:
      - Models:
          - docs/sequences.md
          - docs/inference.md
          - docs/training.md
          - docs/sizes.md
          - docs/kalman.md
          - docs/forecasts.md
          - docs/applied.md
          - Structure learning: docs/structure.md
          - docs/gradients.md
          - docs/interop.md
      - Pictures and explanations:
          - docs/drawing.md
          - docs/plots.md
          - docs/explain.md
      - Recordings:
          - docs/own-recordings.md
          - docs/corpora.md
          - docs/features.md
          - docs/faces.md
      - Speakers and talking faces:
          - docs/speakers.md
          - docs/comparing.md
          - docs/word-models.md
          - docs/synchrony.md
          - docs/correlation.md
  - Reference:
      - Commands and Python names: docs/reference.md
      - docs/language.md
      - docs/distributions.md
      - docs/audio-features.md
      - docs/limits.md
      - docs/glossary.md
      - Python API: []  # filled from docs/reference.md
      - The project:
          - CHANGELOG.md
          - docs/architecture.md
          - CONTRIBUTING.md
  - Results:
      - docs/papers.md
      - Speaker identification results: docs/results.md
      - docs/performance.md
      - The corpora used: data/README.md

theme:
  name: material
  font: false  # nothing is fetched from other sites
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - sane_lists  # a numbered list may go on after a code block
  - toc: {permalink: true}

hooks: [docs/site_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false  # read the source; do not import it
            extensions: ["docs/site_hooks.py:FenceExamples"]
            filters: ["!^_"]
            members_order: source
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
