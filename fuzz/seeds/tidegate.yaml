providers:
  openai: {api: openai, base_url: "http://127.0.0.1:9000/v1", api_key: held-provider-key}
  anthropic: {api: anthropic, base_url: "http://127.0.0.1:9000"}
  gemini: {api: gemini, base_url: "http://127.0.0.1:9000"}
  local: {api: openai, base_url: "http://127.0.0.1:9000/v1", dialects: [chat]}
keys:
  default: {secret: secret-of-the-key-default}
  guarded: {secret: secret-of-the-key-guarded, policy: guarded}
  translated: {secret: secret-of-the-key-translated, policy: translated}
policies:
  guarded:
    injection: {tool: withhold}
    pii: {mask: true}
    budgets:
      request: {max_output_tokens: 2000}
      run: {max_usd: 1000, max_repeats: 3, max_tool_calls: 1, on_limit: wrap_up}
    tools:
      rules:
        - {tool: find, when: "args.n > 100"}
        - {tool: find, grounded: [n], action: flag}
    output: {retries: 1}
  translated:
    routes:
      - {model: "gemini*", to: [gemini/gemini-2.5-flash], thinking: low}
      - {model: gpt-5-mini, to: [anthropic/claude-sonnet-4-5], thinking: high}
      - {model: "*", to: [local/gpt-5], thinking: auto}
