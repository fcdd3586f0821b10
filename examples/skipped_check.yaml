policies:
  default:
    tools:
      rules:
        - {tool: close_ticket, after: [check_compliance]}
      retries: 1  # tell the model the rule once, before the agent gets an error
