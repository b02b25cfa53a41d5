name: campaign
description: Runs protocols against MCP servers, writes the job summary, and uploads the packed evidence.

inputs:
  protocols:
    description: Protocol files or folders, separated by spaces. Quote one that has a space.
    default: protocols
  args:
    description: More flags for `campaign run`, such as `--strict --jobs 2`. The action sets `--out` and `--junit`.
    default: ""
  wheel:
    description: The path or URL of campaign's wheel. Without it, the `campaign` on the PATH is used, or else one is built.
    default: ""
  artifact-name:
    description: The name of the uploaded artifact. Each job of a matrix needs its own.
    default: campaign-evidence

outputs:
  evidence:
    description: The path of the zip, if any run was made.
    value: ${{ steps.run.outputs.evidence }}
  junit:
    description: The path of the JUnit report.
    value: ${{ steps.run.outputs.junit }}
  exit-code:
    description: That of `campaign run`.
    value: ${{ steps.run.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Install campaign
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
      env:
        INPUT_WHEEL: ${{ inputs.wheel }}
    - name: Run the protocols
      id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" run'
      env:
        INPUT_PROTOCOLS: ${{ inputs.protocols }}
        INPUT_ARGS: ${{ inputs.args }}
    - name: Upload the evidence
      if: ${{ always() && steps.run.outputs.evidence != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: |
          ${{ steps.run.outputs.evidence }}
          ${{ steps.run.outputs.junit }}
