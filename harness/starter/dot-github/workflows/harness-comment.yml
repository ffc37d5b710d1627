# Keeps one comment on each pull request up to date with the result of harness.yml.
# It is a separate workflow because a fork's check has a read-only token. This one may write, so
# it must never check out or run the pull request's code. It starts once it is on the default branch.
name: Model quality comment

on:
  workflow_run:
    workflows: [Model quality]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

concurrency: harness-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - uses: actions/download-artifact@v8
        continue-on-error: true  # a check that could not start leaves no result
        with:
          name: harness-check
          path: result
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          HEAD: ${{ github.event.workflow_run.head_repository.owner.login }}:${{ github.event.workflow_run.head_branch }}
          COMMIT: ${{ github.event.workflow_run.head_sha }}
          RUN_URL: ${{ github.event.workflow_run.html_url }}
          MARKER: <!-- harness check -->
        run: |
          {
            echo "$MARKER"
            head -c 60000 result/harness-comment.md || echo "The check ended without a result."
            printf '\n\nFor %s. [The log and the report](%s)\n' "$COMMIT" "$RUN_URL"
          } > comment.md
          api="repos/$GITHUB_REPOSITORY"
          # Only where this commit is still the head, so that a late run cannot post a stale result.
          pulls=$(gh api -X GET "$api/pulls" -f head="$HEAD" --jq '.[] | select(.head.sha == env.COMMIT) | .number')
          for pull in $pulls; do
            filter='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id'
            id=$(gh api --paginate "$api/issues/$pull/comments" --jq "$filter" | tail -n 1)
            if [ -n "$id" ]; then
              gh api --silent -X PATCH "$api/issues/comments/$id" -F body=@comment.md
            else
              gh api --silent "$api/issues/$pull/comments" -F body=@comment.md
            fi
          done
