import type { IncomingMessage } from "node:http";

import { TransportError } from "./errors.js";

function parse<T>(text: string): T {
  try {
    return JSON.parse(text) as T;
  } catch (cause) {
    throw new TransportError({ code: "connection", message: "the answer is not JSON", hint: "check the server's URL" }, { cause });
  }
}

/** The body of an answer. It can be read once, and to stop reading it hangs up. */
export class Reply {
  readonly #response: IncomingMessage;
  readonly #timeout: number;
  readonly #explain: (error: unknown) => unknown;

  constructor(response: IncomingMessage, timeout: number, explain: (error: unknown) => unknown) {
    this.#response = response;
    this.#timeout = timeout;
    this.#explain = explain;
    // An answer that nobody reads must not keep the program alive. A reader's timer does that.
    response.socket.unref();
  }

  static silence(milliseconds: number): TransportError {
    return new TransportError({ code: "timeout", message: `the server was silent for ${milliseconds / 1000} s`, retry: true });
  }

  get closed(): boolean {
    return this.#response.destroyed;
  }

  close(): void {
    this.#response.destroy();
  }

  async *chunks(): AsyncGenerator<Buffer, void> {
    // The clock runs only while the reader waits, so that a slow reader is not taken for a silent server.
    const watch = (): NodeJS.Timeout => setTimeout(() => this.#response.destroy(Reply.silence(this.#timeout)), this.#timeout);
    let timer = watch();
    try {
      for await (const chunk of this.#response) {
        clearTimeout(timer);
        yield chunk as Buffer;
        timer = watch();
      }
    } catch (error) {
      throw this.#explain(error);
    } finally {
      clearTimeout(timer);
    }
  }

  async bytes(): Promise<Buffer> {
    const all: Buffer[] = [];
    for await (const chunk of this.chunks()) all.push(chunk);
    return Buffer.concat(all);
  }

  async json<T>(): Promise<T> {
    return parse<T>((await this.bytes()).toString());
  }

  /** Reads one JSON value a line. */
  async *lines<T>(): AsyncGenerator<T, void> {
    const decoder = new TextDecoder();
    let begun = "";
    for await (const chunk of this.chunks()) {
      const lines = decoder.decode(chunk, { stream: true }).split("\n");
      lines[0] = begun + lines[0];
      begun = lines.pop() ?? "";
      for (const line of lines) if (line) yield parse<T>(line);
    }
    if (begun) yield parse<T>(begun);
  }
}
