# The first family with a matching name wins. A pattern also covers the model's dated snapshots.

gpt-without-reasoning:
  api: openai
  models: [gpt-3.5*, gpt-4*, chatgpt-4*, gpt-5-chat*]
  "off": {}
gpt-5:
  api: openai
  models: [gpt-5, gpt-5-mini, gpt-5-nano]
  default: medium
  switches_off: false
  "off": {effort: minimal}
  <<: &efforts
    low: {effort: low}
    medium: {effort: medium}
    high: {effort: high}
    rejects_while_thinking: [sampling]
gpt-5.1:
  api: openai
  models: [gpt-5.1, gpt-5.2]
  "off": {effort: none}
  <<: *efforts
gpt-5.4: &chat-tools-at-none
  api: openai
  models: [gpt-5.4, gpt-5.4-mini, gpt-5.4-nano]
  "off": {effort: none}
  rejects_while_thinking: [sampling, chat_tools]
  <<: *efforts
gpt-6:
  models: [gpt-5.5, gpt-5.6, gpt-5.6-sol, gpt-5.6-terra, gpt-5.6-luna, gpt-6-sol, gpt-6-luna]
  default: medium
  <<: *chat-tools-at-none
gpt-always-reasoning:
  api: openai
  models: [gpt-6*-astra*, "gpt-6.?-sol*", gpt-5*-codex*, o1, o3, o3-mini, o4-mini, gpt-oss-*]
  default: medium
  switches_off: false
  "off": {effort: low}
  <<: *efforts

claude-4.5:
  api: anthropic
  models: [claude-*-4-5, "claude-*-4-[01]", claude-sonnet-4, claude-opus-4, claude-3-7-sonnet]
  min_budget: 1024
  "off": {type: disabled}
  low: {type: enabled, budget: 2048}
  medium: {type: enabled, budget: 8192}
  high: {type: enabled, budget: 24576}
  rejects_while_thinking: [sampling, forced_tool, prefill]
claude-4.6:
  api: anthropic
  models: ["claude-*-4-[678]"]
  "off": {type: disabled}
  <<: &adaptive
    low: {type: adaptive, effort: low}
    medium: {type: adaptive, effort: medium}
    high: {type: adaptive, effort: high}
    rejects_while_thinking: [sampling]
claude-5:
  api: anthropic
  models: [claude-sonnet-5, claude-opus-5, claude-haiku-5-5]
  default: high
  "off": {type: disabled}
  <<: *adaptive
claude-sonnet-5.5:
  api: anthropic
  models: [claude-sonnet-5-5]
  default: high
  switches_off: false
  "off": {type: between_tools, effort: low}
  rejects_while_thinking: [sampling, forced_tool]
  <<: *adaptive
claude-opus-5.5: &always-adaptive
  api: anthropic
  models: ["claude-opus-5-[56]", claude-sonnet-5-6, "claude-fable-5-?", "claude-mythos-5-?"]
  default: high
  switches_off: false
  "off": {type: adaptive, effort: low}
  rejects_while_thinking: [sampling, forced_tool]
  <<: *adaptive
claude-fable-5:
  models: [claude-fable-5, claude-mythos-5]
  rejects_while_thinking: [sampling]
  <<: *always-adaptive

gemini-without-thinking:
  api: gemini
  models: [gemini-*-tts*, gemini-2.5-flash*-image*]
  "off": {}
gemini-2.5-pro:
  api: gemini
  models: [gemini-2.5-pro*]
  default: medium
  switches_off: false
  min_budget: 128
  "off": {budget: 128}
  <<: &budgets
    low: {budget: 2048}
    medium: {budget: 8192}
    high: {budget: 24576}
gemini-2.5-flash:
  api: gemini
  models: [gemini-2.5-flash, gemini-2.5-flash-lite*, gemini-2.5-flash-preview*]
  default: medium
  min_budget: 512
  "off": {budget: 0}
  <<: *budgets
gemini-3-pro:
  api: gemini
  models: [gemini-3-pro, gemini-3-pro-preview]
  default: high
  switches_off: false
  "off": {effort: LOW}
  low: {effort: LOW}
  medium: {effort: HIGH}
  high: {effort: HIGH}
gemini-3.1-pro: &gemini-levels
  api: gemini
  models: ["gemini-3.?-pro*", gemini-3.8-flash*, gemini-4*]
  default: high
  switches_off: false
  "off": {effort: LOW}
  low: {effort: LOW}
  medium: {effort: MEDIUM}
  high: {effort: HIGH}
gemini-3-flash:
  models: [gemini-3-flash*, "gemini-3.[1-7]-flash*"]
  "off": {effort: MINIMAL}
  <<: *gemini-levels

deepseek:
  api: openai
  models: [deepseek-chat, deepseek-reasoner, deepseek-flash, deepseek-v4*]
  default: high
  "off": {type: disabled}
  low: {type: enabled, effort: low}
  medium: {type: enabled, effort: high}
  high: {type: enabled, effort: max}

# These depend on the server and not on the model's name, so a provider selects them with `thinking:`.
# A chat template reads the switch that it knows and ignores the other.
vllm:
  default: medium
  "off": {template: &template-off {enable_thinking: false, thinking: false}}
  low: {template: &template-on {enable_thinking: true, thinking: true}, budget: 2048}
  medium: {template: *template-on, budget: 8192}
  high: {template: *template-on, budget: 24576}
llama.cpp:
  default: medium
  "off": {template: *template-off}
  low: {template: *template-on}
  medium: {template: *template-on}
  high: {template: *template-on}
ollama:
  default: medium
  "off": {effort: none}
  low: {effort: low}
  medium: {effort: medium}
  high: {effort: high}
