import { Usage } from "@openai/agents";

/** A model that makes these calls in turn, and then answers with all that it was told. */
export const scripted = (calls) => ({
  async getResponse({ input }) {
    const told = input.filter(({ type }) => type === "function_call_result").map(({ output }) => output.text);
    const [name, args] = calls[told.length] ?? [];
    const item = name
      ? { type: "function_call", callId: `call_${told.length}`, name, arguments: JSON.stringify(args) }
      : { type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text: JSON.stringify(told) }] };
    return { usage: new Usage(), output: [item] };
  },
});
