# Runs protocols/ in two shards, and then audits their evidence.
# Put the repository that holds campaign in place of OWNER, and the URL of its wheel in the variable CAMPAIGN_WHEEL.
name: campaigns
on: [push, pull_request]
permissions:
  contents: read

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
      - uses: OWNER/campaign@main
        with:
          wheel: ${{ vars.CAMPAIGN_WHEEL }}
          protocols: protocols
          args: --jobs 2 --shard ${{ matrix.shard }}/2
          artifact-name: shard-${{ matrix.shard }}

  audit:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
      - run: pipx install "$CAMPAIGN_WHEEL"
        env:
          CAMPAIGN_WHEEL: ${{ vars.CAMPAIGN_WHEEL }}
      - run: campaign verify shard-*/evidence.zip
