keys:
  support-w7: {secret: "${SUPPORT_KEY}", policy: support, attributes: {workspace: w-7}}

policies:
  support:
    budgets:
      run: {max_tool_calls: 6, max_seconds: 45}
    tools:
      allow: [search_docs, read_job, read_logs]
      rules:
        # The workspace comes with the key, so nothing that a ticket says can widen it.
        - {tool: "read_*", when: "args.workspace != key.workspace"}
        # The budget ends a run that reports a seventh call. This keeps that call from being made.
        - {tool: "*", when: "run.tool_calls >= 6"}
