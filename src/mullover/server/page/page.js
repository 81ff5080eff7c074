import { $, make, percent, showTree } from "./tree.js";

const credentials = () => ($("key").value ? { Authorization: `Bearer ${$("key").value.trim()}` } : {});

let running = null;

async function showModel() {
  const response = await fetch("v1/models", { headers: credentials() });
  if (response.status === 401) $("key-field").hidden = false;
  if (response.ok) $("model").textContent = (await response.json()).data[0].id;
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let held = "", part; !(part = await reader.read()).done; ) {
    const events = (held + part.value).split("\n\n");
    held = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      if (event.startsWith("data: ")) yield JSON.parse(event.slice(6));
    }
  }
  throw new Error("The server stopped before it had answered.");
}

function showVotes(votes) {
  const most = Math.max(...votes.map((vote) => vote.weight), 1e-9);
  const row = (vote) =>
    make("li", {}, make("span", { textContent: vote.answer }), make("progress", { value: vote.weight / most }),
      make("span", { className: "quiet", textContent: vote.solutions }));
  $("votes").replaceChildren(...votes.map(row));
  $("vote").hidden = !votes.length;
}

function votesSoFar(nodes) {
  const byAnswer = Map.groupBy(nodes.filter((node) => node.answer !== null), (node) => node.answer);
  const vote = ([answer, group]) =>
    ({ answer, solutions: group.length, weight: group.reduce((sum, node) => sum + (node.score ?? 1), 0) });
  return [...byAnswer].map(vote).sort((a, b) => b.weight - a.weight).slice(0, 16);
}

function showEnding({ answer, confidence, votes, cost, strategy, note }) {
  $("verdict").textContent = answer !== null ? `${answer}  ·  confidence ${percent(confidence)}` : "Reply";
  const tokens = (cost.proposer_tokens + cost.verifier_tokens).toLocaleString("en");
  const spent = `Generations: ${+cost.generations.toFixed(1)}. Tokens: ${tokens}. Time: ${cost.seconds.toFixed(1)} s.`;
  $("cost").textContent = `${spent} ${[strategy, note].filter(Boolean).join(": ")}`;
  showVotes(votes);
}

async function ask(signal) {
  const body = { messages: [{ role: "user", content: $("question").value }], stream: true, progress: true };
  if ($("strategy").value.trim()) body.strategy = $("strategy").value;
  if ($("budget").value) body.budget = Number($("budget").value);
  const headers = { "Content-Type": "application/json", ...credentials() };
  const response = await fetch("v1/chat/completions", { method: "POST", headers, body: JSON.stringify(body), signal });
  if (!response.ok) throw new Error((await response.json()).error.message);

  const nodes = new Map();
  let frame = 0;
  const redraw = () => {
    showTree([...nodes.values()], $("solution").textContent);
    $("search").hidden = !nodes.size;
    showVotes(votesSoFar([...nodes.values()]));
  };
  $("verdict").textContent = "Thinking…";
  $("solution").textContent = $("cost").textContent = "";
  redraw();
  $("work").hidden = false;
  for await (const chunk of chunksOf(response)) {
    if (chunk.error) throw new Error(chunk.error.message);
    $("solution").textContent += chunk.choices[0]?.delta.content ?? "";
    if (!chunk.mullover) continue;
    cancelAnimationFrame(frame);
    const { node } = chunk.mullover;
    if (node) {
      nodes.set(JSON.stringify([node.lineage, node.revision]), node);
      frame = requestAnimationFrame(redraw);
    } else {
      redraw();
      showEnding(chunk.mullover);
    }
  }
}

$("ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  running = new AbortController();
  $("go").textContent = "Stop";
  $("error").hidden = true;
  try {
    await ask(running.signal);
  } catch (error) {
    $("verdict").textContent = "Stopped";
    Object.assign($("error"), { textContent: error.message, hidden: error.name === "AbortError" });
  }
  running = null;
  $("go").textContent = "Ask";
});
$("question").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("ask").requestSubmit();
});
$("key").addEventListener("change", showModel);
showModel();
