# For Claude Code, Codex and the like. The patterns catch a mistake, not an adversary: a script, an alias or a Makefile
# hides a command from them. Keep production credentials out of the agent's reach as well.
policies:
  default:
    pii: {exempt: request}  # the agent may repeat what it read in the repository
    budgets:
      run: {max_usd: 20, on_limit: wrap_up}
      key: {max_usd_per_day: 100}
    tools:
      # These agents report a malformed call to the model themselves.
      undeclared: flag
      arguments: flag
      rules:
        - tool: &shells [bash, "*shell*", exec, exec_command, write_stdin, "run_*command", "run_terminal*"]
          action: approve
          message: It destroys infrastructure or data.
          when: >-
            text.matches(r'\b(terraform|terragrunt|tofu|pulumi|cdk)\b[^;&|]*\bdestroy\b')
            || text.matches(r'\b(kubectl\b[^;&|]*\sdelete|helm\b[^;&|]*\suninstall)\b')
            || text.matches(r'(?i)\b(drop\s+(table|database|schema)|truncate\s+table)\b')
        - tool: *shells
          action: approve
          message: It rewrites shared history.
          when: text.matches(r'\bgit\b[^;&|]*\spush\b(\\[^n]|[^;&|\n\\])*[ \t](-[a-z]*f[a-z]*|--force|--mirror|\+\S+)([^\w-]|$)')
        - tool: *shells
          message: It removes a home or root directory.
          when: text.matches(r'\brm\s+-(\\[^n]|[^;&|\n\\])*[ \t]"?(/|~|\$HOME|\$\{HOME\})"?/?\*?["\x27]?([\s;&|,})]|$)')
        - tool: "*"
          action: flag
          message: It names a file of credentials.
          when: text.matches(r'\.ssh/id_|\.aws/credentials|\.kube/config')
