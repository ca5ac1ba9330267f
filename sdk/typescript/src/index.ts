/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />

export { Kvitto, type RunOptions } from "./client.js";
export { AuthError, KvittoError, LimitError, NotFoundError, PolicyError, SandboxEndedError, TransportError, UsageError } from "./errors.js";
export type { CollectOptions, Command, Completed, ExecOptions, Output, Process, StartOptions } from "./process.js";
export type { EventOptions, GateOptions, SandboxRecord } from "./record.js";
export type { CreateOptions, Sandbox } from "./sandbox.js";
export type { CallOptions, ClientOptions } from "./transport.js";
export type * from "./types.js";
