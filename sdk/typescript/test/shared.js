// These tests run against the installed package and a real server. "make test-sdk" provides both.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { Kvitto } from "kvitto";

export const client = new Kvitto();

/** Reads a file of the package. */
export const installed = (path) => readFileSync(new URL(`../node_modules/kvitto/${path}`, import.meta.url), "utf8");

export async function newSandbox(t, spec) {
  const sandbox = await client.create(spec);
  t.after(() => sandbox.destroy());
  return sandbox;
}

export function scratch(t) {
  const dir = mkdtempSync(join(tmpdir(), "kvitto-sdk-"));
  t.after(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export function kvitto(args, env = {}) {
  return spawnSync(process.env.TEST_KVITTO, args, { encoding: "utf8", env: { ...process.env, ...env } });
}

export async function eventually(what, holds) {
  for (const end = Date.now() + 120_000; !(await holds()); await sleep(10)) {
    assert.ok(Date.now() < end, `waited in vain until ${what}`);
  }
}

export const sleeps = async (sandbox) => (await sandbox.exec("grep -qsx sleep /proc/[0-9]*/comm")).exit_code === 0;

/** Listens on a loopback port until the test ends, and returns its URL. */
export async function listen(t, serve) {
  const open = [];
  const server = net.createServer((socket) => {
    open.push(socket.on("error", () => {}));
    serve(socket, open.length);
  });
  t.after(() => {
    server.close();
    open.forEach((socket) => socket.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Leads to the real server, and cuts the connection at the first piece of an answer for which `cut` holds. */
export function relay(t, cut) {
  return listen(t, (socket, nth) => {
    const server = net.connect(process.env.KVITTO_URL.slice("unix:".length)).on("error", () => {});
    socket.on("close", () => server.destroy()).pipe(server);
    server.on("data", (data) => (cut(data.toString(), nth) ? socket.destroy() : socket.write(data)));
  });
}
