import http from "node:http";
import https from "node:https";
import { isIPv4 } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { urlToHttpOptions } from "node:url";

import { AuthError, type Failure, fromServer, KvittoError, TransportError, UsageError } from "./errors.js";
import { Reply } from "./reply.js";

export interface ClientOptions {
  /** `unix:PATH` or `https://HOST:PORT`. The default is $KVITTO_URL, or else this user's own server's socket. */
  url?: string;
  /** The default is $KVITTO_API_KEY. */
  api_key?: string;
  /** Certificates in PEM to trust in place of the usual ones. */
  ca?: string | Uint8Array;
  /** How long the server may be silent; 60 by default. A running command is heard of every 15 seconds. */
  timeout_seconds?: number;
  /** How often to repeat a request that failed for a passing reason and is safe to repeat; 3 by default. */
  retries?: number;
}

export interface CallOptions {
  /** Aborts the call, which then throws the signal's reason. A command is ended with all that it started. */
  signal?: AbortSignal;
  /** A W3C trace context, for the record of a new sandbox or for a command. */
  traceparent?: string;
}

export interface Call extends CallOptions {
  query?: Record<string, string | number | boolean | undefined>;
  json?: unknown;
  bytes?: Uint8Array;
  idempotency_key?: string;
  /** The answer waits for the command, and so has no time limit. */
  patient?: boolean;
}

/** A tag for templates, which keeps each value to one segment of a path. */
export function route(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(quoted));
}

/** Refuses what would be sent as something else: half a character as U+FFFD, and NaN as null, which is no timeout at all. */
function exact<T>(name: string, value: T): T {
  if ([name, value].some((text) => typeof text === "string" && /\p{Surrogate}/u.test(text))) {
    throw new UsageError({ code: "usage", message: "a string is not valid Unicode", hint: "give bytes, in a file or as stdin" });
  }
  if (typeof value === "number" && !Number.isFinite(value)) throw new UsageError({ code: "usage", message: `${name} cannot be ${value}` });
  return value;
}

function quoted(value: string | number | boolean): string {
  return encodeURIComponent(exact("a parameter", value));
}

export function toBytes(data: string | Uint8Array): Buffer {
  if (typeof data === "string") return Buffer.from(exact("data", data));
  // A value that is missing would empty a file.
  if (!ArrayBuffer.isView(data)) throw new UsageError({ code: "usage", message: "data must be a string or a Uint8Array" });
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

function ownSocket(): string {
  const { KVITTO_HOME, XDG_STATE_HOME } = process.env;
  const state = KVITTO_HOME || join(XDG_STATE_HOME || join(homedir(), ".local/state"), "kvitto");
  return `unix:${join(state, "serve/api.sock")}`;
}

function locate(url: string): http.RequestOptions {
  if (/^unix:./.test(url)) return { socketPath: url.slice("unix:".length), path: "" };
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (!parsed || !["http:", "https:"].includes(parsed.protocol) || parsed.username || parsed.password) {
    throw new UsageError({ code: "usage", message: "the server's URL is malformed", hint: "give unix:PATH or https://HOST:PORT" });
  }
  const host = parsed.hostname;
  if (parsed.protocol === "http:" && host !== "localhost" && host !== "[::1]" && !(isIPv4(host) && host.startsWith("127."))) {
    throw new UsageError({ code: "usage", message: `the key would travel to ${host} in the clear`, hint: "use https://" });
  }
  return { ...urlToHttpOptions(parsed), path: parsed.pathname.replace(/\/$/, "") };
}

/** Requests to one server, with one key. */
export class Transport {
  readonly #url: string;
  readonly #key: string;
  readonly #target: http.RequestOptions;
  readonly #timeout: number;
  readonly #retries: number;

  constructor(options: ClientOptions) {
    this.#url = options.url ?? (process.env.KVITTO_URL || ownSocket());
    this.#key = (options.api_key ?? process.env.KVITTO_API_KEY ?? "").trim();
    // A timer that is set for longer than 2^31 ms fires at once.
    this.#timeout = Math.min((options.timeout_seconds ?? 60) * 1000, 2 ** 31 - 1);
    this.#retries = options.retries ?? 3;
    if (!(this.#timeout > 0)) throw new UsageError({ code: "usage", message: "timeout_seconds must be above 0" });
    if (!/^[!-~]+$/.test(this.#key)) {
      const hint = 'set KVITTO_API_KEY to a token from "kvitto apikey create"';
      throw new AuthError({ code: "unauthorized", message: "the API key is missing or malformed", hint });
    }
    const target = locate(this.#url);
    const pool = { keepAlive: true, timeout: 5000 };
    const ca = options.ca === undefined ? undefined : Buffer.from(options.ca);
    this.#target = { ...target, agent: target.protocol === "https:" ? new https.Agent({ ...pool, ca }) : new http.Agent(pool) };
  }

  async json<T>(method: string, path: string, call: Call = {}): Promise<T> {
    return (await this.send(method, path, call)).json<T>();
  }

  async bytes(method: string, path: string, call: Call = {}): Promise<Buffer> {
    return (await this.send(method, path, call)).bytes();
  }

  /** Returns a successful answer with its body unread. */
  async send(method: string, path: string, call: Call = {}): Promise<Reply> {
    const repeatable = method !== "POST" || call.idempotency_key !== undefined;
    for (let attempt = 0; ; attempt++) {
      let pause = 250 * 2 ** attempt;
      try {
        const response = await this.#once(method, path, call);
        const reply = new Reply(response, this.#timeout, (error) => this.#explain(error, call));
        const status = response.statusCode ?? 0;
        if (status >= 200 && status < 300) return reply;
        pause = Number(response.headers["retry-after"]) * 1000 || pause;
        throw refusal(status, await reply.bytes());
      } catch (error) {
        if (!(error instanceof KvittoError) || attempt >= this.#retries) throw error;
        const untouched = error.code === "rate_limited" || (error.code === "shutting_down" && error.status === 503);
        if (!untouched && !(repeatable && error.code === "connection" && error.retry)) throw error;
      }
      await sleep(Math.min(pause, this.#timeout), undefined, { signal: call.signal }).catch(() => call.signal?.throwIfAborted());
    }
  }

  async #once(method: string, path: string, call: Call): Promise<http.IncomingMessage> {
    const query = Object.entries(call.query ?? {}).flatMap(([name, value]) => (value === undefined ? [] : `${name}=${quoted(value)}`));
    const body = call.json === undefined ? call.bytes : Buffer.from(JSON.stringify(call.json, exact));
    const headers = {
      authorization: `Bearer ${this.#key}`,
      ...(body && { "content-type": call.bytes ? "application/octet-stream" : "application/json", "content-length": body.length }),
      ...(call.idempotency_key !== undefined && { "idempotency-key": call.idempotency_key }),
      ...(call.traceparent !== undefined && { traceparent: call.traceparent }),
    };
    const whole = `${this.#target.path}${path}${query.length > 0 ? "?" : ""}${query.join("&")}`;
    const timeout = call.patient ? 0 : this.#timeout;
    try {
      return await new Promise((resolve, reject) => {
        const request = (this.#target.protocol === "https:" ? https : http).request({ ...this.#target, method, path: whole, headers, timeout, signal: call.signal });
        request.setTimeout(timeout, () => request.destroy(Reply.silence(timeout)));
        request.on("error", reject).on("response", (response) => {
          request.setTimeout(0);
          resolve(response);
        });
        request.end(body);
      });
    } catch (error) {
      throw this.#explain(error, call);
    }
  }

  #explain(cause: unknown, call: Call): unknown {
    if (call.signal?.aborted) return call.signal.reason;
    if (cause instanceof KvittoError) return cause;
    const { code = "", message } = cause as NodeJS.ErrnoException;
    if (code === "ERR_INVALID_CHAR") return new UsageError({ code: "usage", message }, { cause });
    const absent = ["ENOENT", "ECONNREFUSED"].includes(code);
    const failure = {
      code: "connection",
      message: `the connection to ${this.#url} failed: ${message || code}`,
      hint: absent ? 'start "kvitto serve", or set KVITTO_URL' : undefined,
      retry: absent || ["ECONNRESET", "EPIPE", "EAGAIN", "ETIMEDOUT"].includes(code),
    };
    return new TransportError(failure, { cause });
  }
}

function refusal(status: number, body: Buffer): KvittoError {
  try {
    return fromServer((JSON.parse(body.toString()) as { error: Failure }).error, status);
  } catch {
    const failure = { code: "connection", message: `the answer, with status ${status}, is not kvitto's`, retry: status >= 502 && status <= 504 };
    return new TransportError(failure, { status });
  }
}
