import { type Tool, tool } from "@openai/agents";

import { KvittoError, TransportError, UsageError } from "./errors.js";
import { Excerpt, page, report } from "./for-model.js";
import type { Sandbox } from "./sandbox.js";

export interface ToolOptions {
  /** How many bytes of a command's output, or of a file, the model gets at a time; 16,000 by default. */
  max_output?: number;
  /** How long a command may run; 120 by default. */
  timeout_seconds?: number;
  /** Interrupts the run for approval before each command and each write. */
  needs_approval?: boolean;
}

const path = { type: "string", description: "Absolute, or from the workspace." } as const;

function object<P extends object>(properties: P): { type: "object"; properties: P; required: (keyof P)[]; additionalProperties: false } {
  return { type: "object", properties, required: Object.keys(properties) as (keyof P)[], additionalProperties: false };
}

// The Agents SDK does not hold a model's arguments against a JSON schema.
function text(input: unknown, name: string): string {
  const value = (input as Record<string, unknown> | null)?.[name];
  if (typeof value !== "string") throw new UsageError({ code: "usage", message: `${name} must be a string` });
  return value;
}

function offset(input: unknown): number {
  const value = (input as { offset?: number | null }).offset ?? 0;
  if (!Number.isSafeInteger(value) || value < 0) throw new UsageError({ code: "usage", message: "offset must be a whole number, 0 or more" });
  return value;
}

// By default the Agents SDK tells a model only to try again, and not what it did wrong.
function errorFunction(_: unknown, error: unknown): string {
  if (error instanceof TransportError) return `${error.code}: the sandbox's server did not answer, so the call may or may not have taken effect`;
  return error instanceof KvittoError ? `${error.code}: ${error.message}` : "the call failed; check that its arguments are as the schema says";
}

/**
 * Gives one sandbox to an agent of the OpenAI Agents SDK, as the tools sandbox_exec,
 * sandbox_read_file and sandbox_write_file. The caller still destroys the sandbox.
 */
export function sandboxTools<Context = unknown>(sandbox: Sandbox, options: ToolOptions = {}): Tool<Context>[] {
  const { max_output = 16_000, timeout_seconds = 120, needs_approval: needsApproval = false } = options;
  if (!Number.isSafeInteger(max_output) || max_output < 4) throw new UsageError({ code: "usage", message: "max_output must be a whole number, 4 or more" });
  return [
    tool({
      name: "sandbox_exec",
      description:
        `Runs a script with sh in a Linux sandbox, in ${sandbox.info.workspace}, for at most ${timeout_seconds} seconds. ` +
        "Files last between calls; the directory and variables do not. Long output is cut in the middle.",
      parameters: object({ command: { type: "string", description: "The script." } } as const),
      needsApproval,
      errorFunction,
      async execute(input, _, details) {
        const output = new Excerpt(max_output);
        const process = await sandbox.start(text(input, "command"), { timeout_seconds, signal: details?.signal });
        for await (const { data } of process) output.add(data);
        return report(await process.wait(), output);
      },
    }),
    tool({
      name: "sandbox_read_file",
      description: `Reads a text file in the sandbox, ${max_output} bytes at a time.`,
      parameters: object({ path, offset: { type: "integer", description: "The byte to begin at; 0 is the first." } } as const),
      errorFunction,
      execute: (input, _, details) => page(sandbox.streamFile(text(input, "path"), { signal: details?.signal }), offset(input), max_output),
    }),
    tool({
      name: "sandbox_write_file",
      description: "Creates or replaces a text file in the sandbox, and makes its directories.",
      parameters: object({ path, content: { type: "string", description: "The whole file." } } as const),
      needsApproval,
      errorFunction,
      async execute(input, _, details) {
        const content = text(input, "content");
        await sandbox.writeFile(text(input, "path"), content, { signal: details?.signal });
        return `wrote ${Buffer.byteLength(content)} bytes`;
      },
    }),
  ];
}
