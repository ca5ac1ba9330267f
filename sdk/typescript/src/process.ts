import { type Failure, fromServer, NotFoundError, TransportError } from "./errors.js";
import type { Reply } from "./reply.js";
import { type CallOptions, route, toBytes, type Transport } from "./transport.js";
import type { ExecResult, Receipt, TerminalSize } from "./types.js";

/** A string is a script for `sh -c`. No shell reads an array. */
export type Command = string | readonly string[];

export interface ExecOptions extends CallOptions {
  /** The default is the workspace. */
  cwd?: string;
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  /** After this long the command and all that it started are ended, and the result's `reason` is "deadline". */
  timeout_seconds?: number;
  /** Runs it on a terminal, whose output is all `stdout`. */
  terminal?: TerminalSize;
}

export interface StartOptions extends ExecOptions {
  /** Keeps the input open for {@link Process.write}. */
  stdin_open?: boolean;
}

export interface CollectOptions {
  /** How many bytes of each stream to keep; 16 MiB by default. */
  max_output?: number;
}

export interface Output {
  stream: "stdout" | "stderr";
  /** It may end in the middle of a character. */
  data: Buffer;
}

export interface Completed extends ExecResult {
  stdout: string;
  stderr: string;
  stdout_bytes: Buffer;
  stderr_bytes: Buffer;
  /** Whether output past `max_output` was dropped. */
  truncated: boolean;
}

/** How much input goes in one request, whose size the server limits. */
const piece = 256 << 10;

type Exit = { type: "exit"; result: ExecResult; receipt?: Receipt };
type Frame =
  | { type: "start"; sandbox: string; handle: string }
  | { type: "stdout" | "stderr"; data: string }
  | { type: "error"; error: Failure }
  | Exit;

export function execSpec(command: Command, options: StartOptions): object {
  const { cwd, env, stdin, stdin_open, timeout_seconds, terminal } = options;
  const argv = typeof command === "string" ? ["sh", "-c", command] : command;
  return { argv, cwd, env, stdin: stdin === undefined ? undefined : base64(stdin), stdin_open, timeout_seconds, terminal };
}

export function base64(data: string | Uint8Array): string {
  return toBytes(data).toString("base64");
}

/** A running command. Iterate over it for its output: the command waits while that is not read, also after a `break`. */
export class Process implements AsyncIterable<Output>, AsyncDisposable {
  readonly #transport: Transport;
  readonly #reply: Reply;
  readonly #frames: AsyncGenerator<Frame, void>;
  #path = "";
  #exit: Exit | undefined;

  private constructor(transport: Transport, reply: Reply) {
    this.#transport = transport;
    this.#reply = reply;
    this.#frames = reply.lines<Frame>();
  }

  /** @internal */
  static async start(transport: Transport, path: string, json: object, { signal, traceparent }: CallOptions): Promise<Process> {
    const process = new Process(transport, await transport.send("POST", path, { json, signal, traceparent }));
    while (!process.#path) await process.#next();
    return process;
  }

  async #next(): Promise<Output | undefined> {
    const { value: frame, done } = await this.#frames.next();
    if (done) {
      if (this.#exit) return; // another reader has had the last frame
      throw new TransportError({ code: "connection", message: "the command's stream was cut, and the command was ended" });
    }
    switch (frame.type) {
      case "start":
        this.#path = route`/v1/sandboxes/${frame.sandbox}/execs/${frame.handle}`;
        return;
      case "stdout":
      case "stderr":
        return { stream: frame.type, data: Buffer.from(frame.data, "base64") };
      case "error":
        this.close();
        throw fromServer(frame.error);
      case "exit":
        this.#exit = frame;
        await this.#frames.next().catch(() => undefined); // the end of the body, which frees the connection
    }
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    while (!this.#exit) {
      const output = await this.#next();
      if (output) yield output;
    }
  }

  /** Waits for the end, and drops any output that has not been read. */
  async wait(): Promise<ExecResult> {
    while (!this.#exit) await this.#next();
    return this.#exit.result;
  }

  /** Waits for the end, and keeps the output that has not been read. */
  async collect({ max_output = 16 << 20 }: CollectOptions = {}): Promise<Completed> {
    const kept = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    const room = { stdout: max_output, stderr: max_output };
    for await (const { stream, data } of this) {
      if (room[stream] > 0) kept[stream].push(data.subarray(0, room[stream]));
      room[stream] -= data.length;
    }
    const [stdout_bytes, stderr_bytes] = [Buffer.concat(kept.stdout), Buffer.concat(kept.stderr)];
    const truncated = room.stdout < 0 || room.stderr < 0;
    return { ...(await this.wait()), stdout: stdout_bytes.toString(), stderr: stderr_bytes.toString(), stdout_bytes, stderr_bytes, truncated };
  }

  /** @internal */
  get closed(): boolean {
    return this.#reply.closed;
  }

  /** @internal */
  get receipt(): Receipt | undefined {
    return this.#exit?.receipt;
  }

  /** Gives input to a command that has `stdin_open`. It resolves when that is taken, so go on reading meanwhile. */
  async write(data: string | Uint8Array): Promise<void> {
    const whole = Buffer.from(toBytes(data)); // a copy, since the caller may go on using its own
    for (let at = 0; at < whole.length; at += piece) {
      await this.#transport.bytes("POST", `${this.#path}/stdin`, { bytes: whole.subarray(at, at + piece), patient: true });
    }
  }

  /** Ends the input. */
  async end(): Promise<void> {
    await this.#transport.bytes("POST", `${this.#path}/stdin`, { query: { close: true }, patient: true }).catch(unlessOver);
  }

  async signal(signal: "SIGHUP" | "SIGINT" | "SIGQUIT" | "SIGTERM" | "SIGUSR1" | "SIGUSR2"): Promise<void> {
    await this.#transport.bytes("POST", `${this.#path}/signal`, { json: { signal } });
  }

  async resize(size: TerminalSize): Promise<void> {
    await this.#transport.bytes("POST", `${this.#path}/resize`, { json: size });
  }

  /** Ends the command and all that it started, if it still runs. The result's `reason` is then "cancelled". */
  async cancel(): Promise<void> {
    await this.#transport.bytes("DELETE", this.#path).catch(unlessOver);
  }

  /** Hangs up, which ends a command that still runs and loses its result. */
  close(): void {
    if (!this.#exit) this.#reply.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return Promise.resolve(this.close());
  }
}

function unlessOver(error: unknown): void {
  if (!(error instanceof NotFoundError && error.code === "no_exec")) throw error;
}
