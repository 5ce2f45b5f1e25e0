# Runs cufault.toml in four shards, and merges them. Copy it to .github/workflows/, and set the
# repository variable CUFAULT_PACKAGE to what pip should install: a wheel's URL, or git+URL.
name: cufault

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  CUFAULT_PACKAGE: ${{ vars.CUFAULT_PACKAGE }}

jobs:
  shard:
    # For the real driver, name your GPU runners here and leave out `--driver sim` below.
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install cufault and the project
        run: pip install "$CUFAULT_PACKAGE" pytest .
      - name: Run this shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        # Status 1 is a red verdict, which the merge reports. Any other failure ends this job.
        run: >-
          cufault matrix --driver sim --shard "$SHARD/$SHARDS"
          --json "shard-$SHARD.json" --keep-timelines || test $? = 1
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: cufault-shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json
          overwrite: true

  merge:
    needs: shard
    # A required check that is skipped counts as passed, so this runs after a failed shard too.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$CUFAULT_PACKAGE"
      - uses: actions/download-artifact@v5
        with:
          pattern: cufault-shard-*
          merge-multiple: true
      - name: Merge the shards
        run: cufault report shard-*.json --github --json report.json --junit report.xml --html report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: cufault-report
          path: report.*
          overwrite: true
