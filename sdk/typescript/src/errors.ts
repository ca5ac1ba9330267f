export interface Failure {
  code: string;
  message: string;
  hint?: string;
  retry?: boolean;
}

/** Every failure of the client. A command that fails is none: see its `exit_code`. */
export class KvittoError extends Error {
  /** Stable, for programs. */
  readonly code: string;
  /** The way out, if one is known. */
  readonly hint: string | undefined;
  /** Whether the same request may succeed later. */
  readonly retry: boolean;
  /** The HTTP status, if the failure came as one. */
  readonly status: number | undefined;

  constructor(failure: Failure, options: { status?: number; cause?: unknown } = {}) {
    super(failure.hint ? `${failure.message} (${failure.hint})` : failure.message, options);
    this.name = new.target.name;
    this.code = failure.code;
    this.hint = failure.hint;
    this.retry = failure.retry ?? false;
    this.status = options.status;
  }
}

/** The request is malformed. */
export class UsageError extends KvittoError {}
/** The key is missing, unknown, revoked or of too narrow a scope. */
export class AuthError extends KvittoError {}
/** The operator's ceiling or the sandbox's policy forbids it. */
export class PolicyError extends KvittoError {}
/** There is no such thing, or it is another agent's. */
export class NotFoundError extends KvittoError {}
/** The sandbox was destroyed or has expired. Its record is still there. */
export class SandboxEndedError extends KvittoError {}
/** A quota, the request rate or a size limit is exceeded. */
export class LimitError extends KvittoError {}
/** The server could not be reached or understood ("connection"), or was silent too long ("timeout"). */
export class TransportError extends KvittoError {}

const kinds = new Map<string, typeof KvittoError>([
  ["usage", UsageError],
  ["unauthorized", AuthError],
  ["forbidden", AuthError],
  ["ceiling", PolicyError],
  ["file_denied", PolicyError],
  ["refused", PolicyError],
  ["sandbox_ended", SandboxEndedError],
  ["too_large", LimitError],
  ["rate_limited", LimitError],
  ["quota", LimitError],
]);

export function fromServer(failure: Failure, status?: number): KvittoError {
  const kind = failure.code.startsWith("no_") ? NotFoundError : (kinds.get(failure.code) ?? KvittoError);
  return new kind(failure, { status });
}
