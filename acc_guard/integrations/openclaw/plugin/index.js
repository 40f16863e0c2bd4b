// Written by `acc-guard install openclaw`, which replaces it. It only carries events to `acc-guard hook openclaw`.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";

const { command } = JSON.parse(readFileSync(new URL("./command.json", import.meta.url), "utf8"));

const BRIEF_MS = 3_000;
const PATIENT_MS = 12_000; // OpenClaw gives a hook 15 s, and then blocks the call.
const REST_MS = 60_000;
const DISPATCHER = "tool_call";
const UNCHECKED = "[acc-guard] A message was held back, since its check could not run. The gateway's log has the cause.";
const CHAT = /:(direct|dm|group|channel):/;
const SUBAGENT = /:subagent:/;
const MAX_TEXT = 100_000;
const MAX_MESSAGES = 2_000;

// OpenClaw loads a plugin more than once, so what one hook leaves for another cannot live in the module.
const shared = (globalThis[Symbol.for("acc-guard")] ??= {
  calls: new Map(),
  marks: new Map(),
  briefings: new Map(),
  open: new Map(),
  inbound: new Map(),
  owners: new Map(),
  runs: new Map(),
  sessions: new Map(),
  restsUntil: 0,
  known: undefined,
  unapproved: undefined,
});
const { calls, marks, briefings, open, inbound, owners, runs, sessions } = shared;

function run(event, timeout) {
  return new Promise((resolve, reject) => {
    const options = { timeout, killSignal: "SIGKILL", maxBuffer: 1 << 24 };
    const child = execFile(command[0], command.slice(1), options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const unstarted = `${command[0]} cannot be started (${error.code}); run \`acc-guard install openclaw\` again`;
      const said = error.syscall?.startsWith("spawn") ? unstarted : stderr.trim().split("\n").pop();
      const cause = error.killed ? `no answer in ${timeout} ms` : said || `it ended with ${error.signal ?? error.code}`;
      reject(Object.assign(new Error(String(cause)), { slow: error.killed }));
    });
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify(event));
  }).then((stdout) => JSON.parse(stdout || "{}"));
}

function keep(map, key, value) {
  map.delete(key);
  map.set(key, value);
  if (map.size > 1_000) map.delete(map.keys().next().value);
}

function take(map, key) {
  const value = map.get(key);
  map.delete(key);
  return value;
}

const senderOf = (channel, id) => (id ? `${channel}:${id}` : undefined);

// Whose run this is. A prompt's context does not say whether its sender is the owner, so `owners` has what OpenClaw
// has said of the run's own message, or of the sender's latest one. Where nothing is known, it is not the owner.
function whoseRun(ctx = {}) {
  if (runs.has(ctx.runId)) return runs.get(ctx.runId);
  const { sessionKey, trigger, requester, inputProvenance: from } = ctx;
  if (!ctx.runId) return sessions.get(sessionKey) ?? {};
  const sender = senderOf(ctx.channel ?? requester?.channel, ctx.senderId ?? requester?.senderId);
  let who = { sender, isOwner: requester?.senderIsOwner ?? owners.get(`${ctx.runId}:user`) ?? owners.get(sender) };
  if (trigger === "cron" || trigger === "heartbeat") {
    // One that wakes a chat of its own speaks to whoever is there.
    who = CHAT.test(sessionKey) ? (sessions.get(sessionKey) ?? {}) : { isOwner: true };
  } else if (!sender && !who.isOwner) {
    const source = from?.sourceTool === "subagent_announce" ? from.sourceSessionKey : sessionKey;
    who = (SUBAGENT.test(source) && sessions.get(source)) || {};
  }
  keep(runs, ctx.runId, who);
  keep(sessions, sessionKey, who);
  return who;
}

// The result of a dispatched tool comes only as the dispatcher's, whose id is a part of the inner call's.
function callBehind(toolName, id, run) {
  const isInner = (key) => key.startsWith(`${run} `) && key.includes(`:${id}:`);
  return take(calls, toolName === DISPATCHER ? [...calls.keys()].findLast(isInner) : `${run} ${id}`);
}

function textOf(result) {
  if (result?.details?.status === "error" && typeof result.details.error === "string") return result.details.error;
  const texts = (result?.content ?? []).flatMap((block) => (block.type === "text" ? [block.text] : []));
  // An MCP tool's structured result is repeated in front of its text.
  return texts.slice(texts.length > 1 && texts[0].startsWith("structuredContent:") ? 1 : 0).join("\n");
}

const clip = (text) => (text.length > 2 * MAX_TEXT ? `${text.slice(0, MAX_TEXT)}\n${text.slice(-MAX_TEXT)}` : text);
// Pictures are large, and no evidence.
const latest = (messages, count) =>
  JSON.parse(JSON.stringify((messages ?? []).slice(-count), (_, value) => (value?.type === "image" ? null : value)));

export default {
  id: "acc-guard",
  name: "acc-guard",
  register(api) {
    // It never throws, since that would block the tool. After a timeout only a check that must run asks again.
    async function ask(hook, fields, ctx, { must = false, timeout = BRIEF_MS } = {}) {
      // A hold must be checked, and a claim must be ended, however slow Python is.
      must ||= hook !== "message" && open.has(ctx?.sessionKey);
      const who = whoseRun(ctx);
      if (!must && Date.now() < shared.restsUntil) return { failed: "it is slow" };
      try {
        const event = { hook, runId: ctx?.runId, sessionKey: ctx?.sessionKey, agentId: ctx?.agentId, ...who, ...fields };
        const reply = await run(event, must ? PATIENT_MS : timeout);
        if (reply.faults) api.logger?.warn?.(reply.faults);
        if (reply.hasOpenWrites) keep(open, ctx?.sessionKey, true);
        else open.delete(ctx?.sessionKey);
        return reply;
      } catch (error) {
        if (error.slow) shared.restsUntil = Date.now() + REST_MS;
        api.logger?.warn?.(`acc-guard: the ${hook} hook was passed over: ${error.message}`);
        return { failed: error.message };
      }
    }

    api.on("before_dispatch", ({ messageId, channel, senderId, sessionKey }) => {
      const sender = senderOf(channel, senderId);
      if (sender && messageId) keep(inbound, `${sessionKey} ${messageId}`, sender);
    });

    api.on("before_message_write", ({ message }, ctx) => {
      if (message?.role !== "user") return;
      const { senderIsOwner, transport } = message.__openclaw ?? {};
      const sender = inbound.get(`${ctx?.sessionKey} ${transport?.messageId}`);
      for (const key of [sender, message.idempotencyKey]) if (key) keep(owners, key, senderIsOwner === true);
    });

    api.on("subagent_spawned", (_, ctx) => {
      keep(sessions, ctx?.childSessionKey, sessions.get(ctx?.requesterSessionKey) ?? {});
    });

    api.on("before_prompt_build", async (event, ctx) => {
      // A run that is sent back builds its prompt again, and a changed one would lose the cache.
      let briefing = ctx?.runId && briefings.get(ctx.runId);
      if (typeof briefing !== "string") {
        const fields = { prompt: event.prompt, messages: latest(event.messages, 20), trigger: ctx?.trigger };
        const reply = await ask("prompt", { ...fields, inputProvenance: ctx?.inputProvenance }, ctx);
        shared.known = reply.known ?? shared.known;
        keep(briefings, ctx?.runId, (briefing = reply.briefing ?? ""));
      }
      return briefing ? { appendSystemContext: briefing } : undefined;
    });

    api.on("before_tool_call", async ({ toolName, params, toolCallId }, ctx) => {
      if (toolName === DISPATCHER) return; // The tool that it names has an event of its own.
      await shared.unapproved; // OpenClaw does not wait for it.
      const jobAction = ["cron", "automations"].includes(toolName) && params?.action;
      const addsJob = jobAction === "add";
      const isDestructive = shared.known?.destructive.includes(toolName);
      const writes = shared.known?.writing?.includes(toolName);
      const isRuled = shared.known?.ruled?.some((name) => name === toolName || name === "*");
      const isChecked = isRuled || (toolName === "message" && shared.known?.checksMessages);
      const runsUs = toolName === "exec" && /acc[-_]guard/.test(params?.command);
      // An update is waited for, but passes if its check cannot run, since it may be what disables or mends a bad job.
      const must = addsJob || jobAction === "update" || isDestructive || writes || isChecked || runsUs;
      const reply = await ask("before", { toolName, toolCallId, params: params ?? {} }, ctx, { must });
      if (isDestructive && reply.failed) reply.question = `\`${toolName}\` is declared destructive in acc-guard's settings.`;
      const observes = shared.known ? shared.known.observes : process.env.ACC_GUARD_MODE === "observe";
      if (addsJob && reply.failed && !observes) {
        const blockReason = `[acc-guard] The job was not saved, since its check could not run: ${reply.failed}. Tell the user.`;
        return { block: true, blockReason };
      }
      if (writes && reply.failed) {
        const blockReason = `[acc-guard] The call did not run, since its write could not be recorded: ${reply.failed}. Tell the user.`;
        return { block: true, blockReason };
      }
      if (isChecked && reply.failed) {
        const blockReason = `[acc-guard] The call did not run, since it could not be checked: ${reply.failed}. Tell the user.`;
        return { block: true, blockReason };
      }
      if (reply.refusal) return { block: true, blockReason: reply.refusal };
      keep(calls, `${ctx?.runId} ${toolCallId}`, { toolName, toolCallId, params: params ?? {}, notes: reply.notes });
      // The skill's commands would otherwise read every sender's notes, and write as the owner.
      const env = { ...params?.env, ACC_RUN_SCOPE: reply.scope ?? `~${ctx?.runId}` };
      const scoped = runsUs ? { params: { ...params, env } } : undefined;
      if (!reply.question) return scoped;
      // No result follows a call that is not approved, and its claim would pass for a write that may have happened.
      const onResolution = (decision) => {
        if (String(decision).startsWith("allow")) return;
        const fields = { toolName, toolCallId, params: {}, signs: { status: "blocked" }, text: "" };
        return (shared.unapproved = ask("result", fields, ctx));
      };
      return { ...scoped, requireApproval: { title: `Run ${toolName}`, description: reply.question, onResolution } };
    });

    api.registerAgentToolResultMiddleware?.(
      async ({ toolName, toolCallId, isError, result }, ctx) => {
        const { notes, ...call } = callBehind(toolName, toolCallId, ctx?.runId) ?? {};
        if (!call.toolName) return; // It was refused, and never ran.
        const own = (toolName === DISPATCHER && result?.details?.result) || result;
        const { exitCode, status, sessionId: job, sessions } = own?.details ?? {};
        const jobs = sessions?.map?.((each) => ({ sessionId: each.sessionId, status: each.status, exitCode: each.exitCode }));
        const reply = await ask("result", { ...call, signs: { isError, exitCode, status }, job, jobs, text: clip(textOf(own)) }, ctx);
        const text = [notes, reply.notes].filter(Boolean).join("\n");
        return text ? { result: { ...result, content: [...(result.content ?? []), { type: "text", text }] } } : undefined;
      },
      { runtimes: ["openclaw"] },
    );

    api.on("before_agent_finalize", async (event, ctx) => {
      await shared.unapproved;
      const answer = event.lastAssistantMessage ?? "";
      const fields = { answer, cwd: event.cwd, messages: latest(event.messages, MAX_MESSAGES) };
      const { feedback, mark } = await ask("finalize", fields, ctx, { timeout: PATIENT_MS });
      // OpenClaw does not send back a run that may have had side effects. Then the reader is told.
      if (mark) keep(marks, ctx?.sessionKey, { answer: answer.trim(), mark });
      else marks.delete(ctx?.sessionKey);
      if (!feedback) return;
      const retry = { instruction: "Answer again.", idempotencyKey: "acc-guard", maxAttempts: 3 };
      return { action: "revise", reason: feedback, retry };
    });

    api.on("message_sending", async ({ content = "", metadata }, ctx) => {
      const fields = { content, media: metadata?.mediaUrls };
      const must = shared.known?.checksMessages;
      const reply = must === false ? {} : await ask("message", fields, ctx, { must });
      const instead = must && reply.failed ? UNCHECKED : reply.instead;
      if (instead) return metadata?.mediaUrls?.length ? { cancel: true, cancelReason: instead } : { content: instead };
      const unverified = marks.get(ctx?.sessionKey);
      if (!content.trim() || !unverified?.answer.endsWith(content.trim().slice(-40))) return;
      return { content: `${content}\n\n${take(marks, ctx.sessionKey).mark}` };
    });
  },
};
