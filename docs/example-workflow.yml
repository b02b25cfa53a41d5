# Runs protocols/ in two shards, and then audits the merged evidence.
# Set the repository variable CAMPAIGN_GIT to the git URL that campaign is installed from.
name: campaigns
on: [push, pull_request]
permissions:
  contents: read
env:
  CAMPAIGN_GIT: ${{ vars.CAMPAIGN_GIT }}

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v5
      - run: cargo install --locked --git "$CAMPAIGN_GIT" campaign
      - run: campaign run protocols --jobs 2 --shard ${{ matrix.shard }}/2 --out evidence --junit junit.xml > runs.txt
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          while read -r run; do
            campaign report "$run" --format markdown >> "$GITHUB_STEP_SUMMARY"
          done < runs.txt
      - name: Pack the evidence, so that links and hidden files survive the upload
        if: ${{ !cancelled() }}
        run: tar -czf evidence-${{ matrix.shard }}.tar.gz evidence
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: |
            evidence-*.tar.gz
            junit.xml

  audit:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - run: cargo install --locked --git "$CAMPAIGN_GIT" campaign
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
      - run: |
          for archive in shard-*/evidence-*.tar.gz; do tar -xzf "$archive"; done
          campaign verify evidence
