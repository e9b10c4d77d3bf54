site_name: anysize
site_dir: build/manual
# The pages then open from the disk, with no server.
use_directory_urls: false
exclude_docs: "*.py"

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - def_list
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - index.md
      - install.md
      - Tutorial: tutorial.md
      - Count cells: tutorial-cells.md
  - How to:
      - how-to/numpy-code.md
      - how-to/from-numba-and-cupy.md
      - how-to/from-scipy-ndimage.md
      - how-to/devices.md
      - how-to/sum-and-count.md
      - how-to/indices-from-data.md
      - how-to/resident-arrays.md
      - how-to/fuse.md
      - how-to/large-files.md
      - how-to/file-metadata.md
      - how-to/missing-elements.md
      - how-to/filter-files.md
      - how-to/images.md
      - how-to/several-devices.md
      - how-to/clusters.md
      - how-to/opencl-c.md
      - how-to/debug.md
      - how-to/speed.md
  - Reference:
      - reference/language.md
      - reference/launches.md
      - reference/expressions.md
      - reference/opencl-c.md
      - reference/filters.md
      - reference/ndimage-filtering.md
      - reference/ndimage-morphology.md
      - reference/ndimage-interpolation.md
      - reference/ndimage-segmentation.md
      - reference/ndimage-measurements.md
      - reference/array-operations.md
      - reference/numerical-operations.md
      - reference/formats.md
      - reference/command.md
      - reference/demos.md
      - reference/measuring.md
      - glossary.md
  - API:
      - api/anysize.md
      - api/language.md
      - api/ops.md
      - api/ndimage.md
  - Speed:
      - scoreboard.md
      - performance.md
  - Working on anysize:
      - development.md
      - architecture.md
      - how-to/add-an-op.md
      - how-to/add-a-format.md
      - internals.md
