// The official MCP client drives both of kvitto's MCP servers, in both eras of the protocol.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { eventually, kvitto } from "./shared.js";

const { TEST_KVITTO, TEST_MCP_URL, TEST_MCP_KEY, KVITTO_HOME } = process.env;

const transports = {
  stdio: () => new StdioClientTransport({ command: TEST_KVITTO, args: ["mcp"], env: { ...process.env } }),
  http: () => new StreamableHTTPClientTransport(new URL(TEST_MCP_URL), { requestInit: { headers: { authorization: `Bearer ${TEST_MCP_KEY}` } } }),
};
const homes = { stdio: KVITTO_HOME, http: process.env.TEST_MCP_HOME };

for (const [name, newTransport] of Object.entries(transports)) {
  for (const mode of ["legacy", { pin: "2026-07-28" }]) {
    test(`the tools over ${name}, ${mode.pin ?? mode}`, async (t) => {
      const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
      const transport = newTransport();
      await client.connect(transport);
      t.after(() => client.close());
      async function call(tool, args, options) {
        const { content, structuredContent, isError } = await client.callTool({ name: `sandbox_${tool}`, arguments: args }, options);
        assert.ok(!isError, content[0].text);
        return structuredContent ?? content[0].text;
      }
      assert.equal((await client.listTools()).tools.length, 11);

      const { sandbox, network } = await call("create", {});
      assert.equal(network, "none");
      await call("write_file", { sandbox, path: "f", content: "6 * 7" });
      assert.match(await call("exec", { sandbox, command: "echo $(($(cat f))) | tee f2" }), /^exit code 0\n.*complete[^]*\n42$/);
      const { snapshot } = await call("snapshot", { sandbox });
      const fork = await call("fork", { snapshot });
      await call("remove_snapshot", { snapshot });
      assert.equal(await call("read_file", { sandbox: fork.sandbox, path: "f2" }), "42\n");
      assert.equal((await call("stats", { sandbox })).running, 0);

      const controller = new AbortController();
      const running = (count) => async () => (await call("stats", { sandbox })).running === count;
      const slow = assert.rejects(call("exec", { sandbox, command: "sleep 600", timeout_seconds: 600 }, { signal: controller.signal }));
      await eventually("it runs", running(1));
      controller.abort();
      await slow;
      await eventually("it is gone", running(0));

      assert.match(await call("destroy", { sandbox }), /gate +passes/);
      assert.match(await call("receipt", { sandbox }), /ran .*tee|ran .*cat/);

      // A server's sandboxes are the agent's, and outlive the connection.
      if (name === "http") {
        await call("destroy", { sandbox: fork.sandbox });
        await transport.terminateSession();
      }
      await client.close();
      await eventually("the fork passes the gate", () => kvitto(["gate", fork.sandbox], { KVITTO_HOME: homes[name] }).status === 0);
    });
  }
}
