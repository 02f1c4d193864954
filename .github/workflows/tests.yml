name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        # macos-15 is Apple silicon.
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Keep the cache outside the checkout
        run: |
          echo "INGLENOOK_CACHE_DIR=$RUNNER_TEMP/cache" >> "$GITHUB_ENV"
          echo "HF_HOME=$RUNNER_TEMP/cache/huggingface" >> "$GITHUB_ENV"
      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/cache
          key: ${{ matrix.runner }}-${{ hashFiles('requirements*.txt', 'tests/*_models.py') }}
          restore-keys: ${{ matrix.runner }}-
      - run: ./test.sh -m ''
