policies:
  default:
    tools:
      rules:
        - {tool: transfer, grounded: [amount]}
