import { $, make, percent, showTree } from "../../web/tree.js";

const questions = JSON.parse($("data").textContent);
const mark = (correct) => ({ true: "✓ ", false: "✗ " })[correct] ?? "";
const tone = (correct) => ({ true: "right", false: "wrong" })[correct] ?? "";

function list() {
  const words = $("filter").value.toLowerCase(), before = $("questions").value;
  const options = questions.flatMap((question, index) => {
    const result = question.results[$("strategy").value], label = `${question.id}  ${question.text}`;
    if (!result || !label.toLowerCase().includes(words) || ($("wrong")?.checked && result.correct !== false)) return [];
    return make("option", { value: index, textContent: mark(result.correct) + label.slice(0, 160) });
  });
  $("questions").replaceChildren(...options);
  $("questions").selectedIndex = Math.max(0, options.findIndex((option) => option.value === before));
  show();
}

function show() {
  const question = questions[$("questions").value];
  $("shown").hidden = !question;
  if (!question) return;
  const { answer, correct, confidence, chosen, nodes, candidates } = question.results[$("strategy").value];
  const lines = (numbers) => numbers.map((number) => question.steps[number]);
  $("question").textContent = question.text;
  $("outcome").className = tone(correct);
  $("outcome").textContent = `${mark(correct)}${answer ?? "No answer"}, with confidence ${percent(confidence)}.` +
    (correct === false ? ` The gold answer is ${question.gold}.` : "");
  const node = (ending) => ([steps, score]) => ({ steps: lines(steps), score, ending });
  showTree([...nodes.map(node("open")), ...candidates.map(node("finished"))], lines(chosen).join("\n"));
  const byScore = candidates.toSorted((one, other) => (other[1] ?? 0) - (one[1] ?? 0));
  $("candidates").replaceChildren(...byScore.map(([steps, score, said, right]) => {
    const heading = `${mark(right)}${said ?? "no answer"}${score === null ? "" : `  ·  score ${percent(score)}`}`;
    const summary = make("summary", { className: tone(right), textContent: heading });
    return make("details", {}, summary, make("p", { textContent: lines(steps).join("\n") }));
  }));
}

for (const id of ["filter", "strategy", "wrong"]) $(id)?.addEventListener("input", list);
$("questions").addEventListener("input", show);
list();
