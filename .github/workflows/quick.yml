name: Quick tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, extras: test }
          - { system: windows-latest, extras: "test,intel" }
          # Apple's OpenCL lists no CPU on ARM, so PoCL comes from conda-forge, with a PyOpenCL that can load it.
          - { system: macos-latest, extras: test, conda: pyopencl pocl }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
      - if: ${{ !matrix.conda }}
        uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: ${{ matrix.conda }}
        uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: anysize
          create-args: python=3.12 pip ${{ matrix.conda }}
      - run: python -m pip install --editable '.[${{ matrix.extras }}]'
      # The runner is an administrator, for whom the loader ignores OCL_ICD_FILENAMES and reads only the registry.
      - if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $runtime = "$env:pythonLocation\Library\bin\intelocl64.dll"
          reg add HKLM\SOFTWARE\Khronos\OpenCL\Vendors /v $runtime /t REG_DWORD /d 0 /f
      - run: anysize doctor
      - run: python -m pytest -q --numprocesses auto --dist loadfile @tests/quick.txt
