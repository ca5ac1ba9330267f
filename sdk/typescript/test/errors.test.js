import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { AuthError, Kvitto, LimitError, NotFoundError, PolicyError, TransportError, UsageError } from "kvitto";

import { client, listen, newSandbox, relay, scratch } from "./shared.js";

const is = (kind, code, status) => (error) => {
  assert.deepEqual([error.constructor, error.code, error.status], [kind, code, status], error.stack);
  return true;
};

test("a refusal has its class, code and status", async (t) => {
  const sandbox = await newSandbox(t);
  await assert.rejects(new Kvitto({ api_key: "wrong" }).create(), is(AuthError, "unauthorized", 401));
  await assert.rejects(new Kvitto({ api_key: process.env.TEST_OTHER_KEY }).get(sandbox.id), is(NotFoundError, "no_sandbox", 404));
  await assert.rejects(client.get(`${sandbox.id}/stats`), is(NotFoundError, "no_sandbox", 404));
  await assert.rejects(client.create({ allow_hosts: ["example.invalid"] }), is(PolicyError, "ceiling", 403));
  await assert.rejects(client.create({ workspace: "/tmp" }), is(UsageError, "usage", 400));
  await assert.rejects(sandbox.exec([]), is(UsageError, "usage", 400));
  await assert.rejects(sandbox.exec(["echo", "\udc80"]), is(UsageError, "usage"));
  assert.equal((await sandbox.exec(["echo", "🧾"])).stdout, "🧾\n");
  await assert.rejects(sandbox.writeFile("big", Buffer.alloc(20 << 20)), is(LimitError, "too_large", 413));
});

test("an argument that would be misread changes nothing", async (t) => {
  const sandbox = await newSandbox(t);
  await sandbox.writeFile("f", "old");
  for (const data of [undefined, { a: 1 }, "\ud800"]) await assert.rejects(sandbox.writeFile("f", data), is(UsageError, "usage"));
  await assert.rejects(sandbox.readFile("\ud800"), is(UsageError, "usage"));
  await assert.rejects(sandbox.exec("rm f", { timeout_seconds: NaN }), is(UsageError, "usage"));
  await assert.rejects(sandbox.exec(["rm", "f", undefined]), is(UsageError, "usage", 400));
  assert.equal((await sandbox.readFile("f")).toString(), "old");
});

test("bad options are refused before any request", () => {
  assert.throws(() => new Kvitto({ api_key: "" }), is(AuthError, "unauthorized"));
  assert.throws(() => new Kvitto({ api_key: "a\r\nb: c" }), is(AuthError, "unauthorized"));
  assert.throws(() => new Kvitto({ timeout_seconds: 0 }), is(UsageError, "usage"));
  for (const url of ["", "unix:", "localhost:80", "https://me:pw@localhost", "http://example.invalid", "http://127.0.0.1.invalid"]) {
    assert.throws(() => new Kvitto({ url }), is(UsageError, "usage"));
  }
});

test("a server that is absent, silent or another's", async (t) => {
  const absent = new Kvitto({ url: `unix:${scratch(t)}/none`, retries: 0 });
  await assert.rejects(absent.whoami(), (error) => is(TransportError, "connection")(error) && error.hint.includes("kvitto serve"));
  for (const said of ["", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"]) {
    const url = await listen(t, (socket) => socket.write(said));
    await assert.rejects(new Kvitto({ url, timeout_seconds: 0.1 }).whoami(), is(TransportError, "timeout"));
  }
  const url = await listen(t, (socket) => socket.write("HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\nno"));
  await assert.rejects(new Kvitto({ url }).whoami(), is(TransportError, "connection", 404));
});

test("a creation whose answer is lost makes one sandbox", async (t) => {
  const url = await relay(t, (_, nth) => nth === 1);
  await (await new Kvitto({ url }).create({ labels: { lost: "answer" } })).use(async ({ id }) => {
    const made = (await client.sandboxes()).filter(({ info }) => info.labels.lost);
    assert.deepEqual(made.map((sandbox) => sandbox.id), [id]);
  });
});

test("a command is never repeated, and a cut stream is an error", async (t) => {
  const { id } = await newSandbox(t);
  let cuts = 0;
  const url = await relay(t, (text) => /"exit"|THE END/.test(text) && ++cuts);
  const sandbox = await new Kvitto({ url }).get(id);
  await assert.rejects(sandbox.exec("seq 100000 >f; echo THE END >>f"), is(TransportError, "connection"));
  assert.equal(cuts, 1);
  await assert.rejects(sandbox.readFile("f"), is(TransportError, "connection"));
});

test("a request that is rate limited is repeated", async (t) => {
  const answer = (status, body) => `HTTP/1.1 ${status} X\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const limited = answer(429, '{"error":{"code":"rate_limited","message":"slow down","retry":true}}');
  const url = await listen(t, (socket, nth) => socket.write(nth <= 2 ? limited : answer(200, '{"passed":false}')));
  await assert.rejects(new Kvitto({ url, retries: 0 }).record("r").gate(), is(LimitError, "rate_limited", 429));
  assert.equal((await new Kvitto({ url }).record("r").gate()).passed, false);
});

test("TLS takes a certificate that is trusted", async () => {
  const options = { url: process.env.TEST_TLS_URL, api_key: process.env.TEST_TLS_KEY };
  await assert.rejects(new Kvitto(options).whoami(), is(TransportError, "connection"));
  const trusting = new Kvitto({ ...options, ca: readFileSync(process.env.TEST_TLS_CA) });
  assert.equal((await trusting.run("printf ok")).stdout, "ok");
});
