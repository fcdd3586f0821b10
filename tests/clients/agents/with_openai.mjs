import { readFileSync } from "node:fs";
import OpenAI from "openai";
import { toResponseInputItems } from "openai/lib/responses/ResponseInputItems";

const [api, task] = process.argv.slice(2);
const client = new OpenAI();
const model = "gpt-5-mini";
const readNote = (args) => readFileSync(JSON.parse(args).name, "utf8");
const tool = {
  name: "read_note",
  description: "Reads one note.",
  parameters: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
};
const history = [{ role: "user", content: task }];

function overChat() {
  const tools = [{ type: "function", function: { ...tool, function: readNote } }];
  return client.chat.completions
    .runTools({ model, messages: history, tools, stream: true }, { maxChatCompletions: 40 })
    .finalContent();
}

async function overResponses() {
  const tools = [{ type: "function", ...tool }];
  for (;;) {
    const response = await client.responses.stream({ model, input: history, tools }).finalResponse();
    const calls = response.output.filter((item) => item.type === "function_call");
    if (!calls.length) return response.output_text;
    history.push(...toResponseInputItems(response.output));
    for (const call of calls) {
      history.push({ type: "function_call_output", call_id: call.call_id, output: readNote(call.arguments) });
    }
  }
}

console.log(await (api === "chat" ? overChat() : overResponses()));
