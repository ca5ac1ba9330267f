import assert from "node:assert/strict";
import { test } from "node:test";

import { Agent, Runner, setTracingDisabled } from "@openai/agents";
import { sandboxTools } from "kvitto/openai-agents";

import { scripted } from "./model.js";
import { eventually, newSandbox, sleeps } from "./shared.js";

setTracingDisabled(true);

function drive(tools, calls, options) {
  const agent = new Agent({ name: "tester", model: scripted(calls), tools });
  return new Runner({ tracingDisabled: true }).run(agent, "Work.", { maxTurns: calls.length + 1, ...options });
}

const told = async (...args) => JSON.parse((await drive(...args)).finalOutput);

test("an agent writes, runs and reads, and the record passes the gate", async (t) => {
  const sandbox = await newSandbox(t);
  const [wrote, ran, read] = await told(sandboxTools(sandbox), [
    ["sandbox_write_file", { path: "sum.sh", content: "echo $((6 * 7)) | tee answer; touch /usr/x" }],
    ["sandbox_exec", { command: "sh sum.sh" }],
    ["sandbox_read_file", { path: "answer", offset: 0 }],
  ]);
  assert.equal(wrote, "wrote 42 bytes");
  assert.match(ran, /^exit code 1\n[^]*"\/usr\/x": the path is read-only\n[^]*fs.write complete[^]*\noutput:\n[^]*^42$/m);
  assert.equal(read, "42\n");
  await sandbox.destroy();
  assert.equal((await sandbox.record.gate()).passed, true);
});

test("results are cut to size, and mistakes are told to the model", async (t) => {
  const sandbox = await newSandbox(t);
  await sandbox.writeFile("text", "123456789åäö");
  const results = await told(sandboxTools(sandbox, { max_output: 10 }), [
    ["sandbox_exec", { command: "printf start; seq 100000; printf end.." }],
    ["sandbox_read_file", { path: "text", offset: 0 }],
    ["sandbox_read_file", { path: "text", offset: 9 }],
    ["sandbox_read_file", { path: "text", offset: 99 }],
    ["sandbox_read_file", { path: "/bin/true", offset: 0 }],
    ["sandbox_read_file", { path: "text", offset: 10 }],
    ["sandbox_read_file", { path: "missing", offset: 0 }],
    ["sandbox_read_file", { path: "text", offset: -1 }],
    ["sandbox_exec", { command: ["true"] }],
  ]);
  const wanted = [
    /output:\nstart\n\[588895 of 588905 bytes are left out.*\]\nend\.\.$/,
    /^123456789\n\[.* offset 9\]$/,
    /^åäö$/,
    /has 15 bytes/,
    /not UTF-8 text/,
    /not UTF-8 text from byte 10/,
    /^no_file: .*missing/,
    /offset must be/,
    /command must be a string/,
  ];
  wanted.forEach((pattern, i) => assert.match(results[i], pattern));
});

test("the model does not learn which paths the host has", async (t) => {
  const sandbox = await newSandbox(t);
  const command = `cat ${process.env.TEST_KVITTO} 2>/dev/null`;
  assert.doesNotMatch((await told(sandboxTools(sandbox), [["sandbox_exec", { command }]]))[0], /refused/);
});

test("a command ends at its deadline, and when the run is aborted", async (t) => {
  const sandbox = await newSandbox(t);
  const calls = [["sandbox_exec", { command: "sleep 600" }]];
  assert.match((await told(sandboxTools(sandbox, { timeout_seconds: 0.05 }), calls))[0], /^exit code 124: it ran out of time/);

  const controller = new AbortController();
  const run = assert.rejects(drive(sandboxTools(sandbox, { timeout_seconds: 590 }), calls, { signal: controller.signal }));
  await eventually("it runs", () => sleeps(sandbox));
  controller.abort();
  await eventually("it is gone", async () => !(await sleeps(sandbox)));
  await run;
});

test("nothing runs before it is approved", async (t) => {
  const sandbox = await newSandbox(t);
  const run = await drive(sandboxTools(sandbox, { needs_approval: true }), [["sandbox_exec", { command: "touch ran" }]]);
  assert.equal(run.interruptions.length, 1);
  assert.equal((await sandbox.exec("ls")).stdout, "");
});
