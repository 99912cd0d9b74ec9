# A GitHub Actions workflow for a GPU runner that has gemmcheck installed. Copy it to .github/workflows/.
name: nightly-fuzz
on:
  schedule:
    - cron: "0 1 * * *"
  workflow_dispatch:
jobs:
  fuzz:
    runs-on: self-hosted
    timeout-minutes: 540
    env:
      BACKEND: cublas
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: corpus
          key: corpus-${{ github.run_id }}
          restore-keys: corpus-
      - run: |
          touch known-failures.txt
          gemmcheck fuzz --backend "$BACKEND" --time 8h --corpus corpus --known known-failures.txt \
            --junit fuzz.xml --html fuzz.html
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: corpus
          key: corpus-${{ github.run_id }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: |
            fuzz.xml
            fuzz.html
            corpus
