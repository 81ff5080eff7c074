// What the server's page and the report share.
// A question's or a model's text only ever reaches the page through textContent.
export const $ = (id) => document.getElementById(id);
export const make = (tag, properties = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
export const percent = (share) => `${Math.round(100 * share)}%`;
const squeezed = (text) => text.replace(/\s/g, "");

// Solutions that start alike share a branch.
export function showTree(nodes, chosen) {
  const root = { children: new Map() };
  for (const node of nodes) {
    let branch = root;
    for (const step of node.steps.map((text) => text.trim())) {
      if (!branch.children.has(step)) branch.children.set(step, { children: new Map(), score: null, ends: 0 });
      branch = branch.children.get(step);
      branch.chosen ||= squeezed(node.steps.join("")) === squeezed(chosen);
    }
    branch.score = node.score ?? branch.score;
    branch.ends += node.ending !== "open";
  }
  const rows = (parent) => [...parent.children].map(([text, branch]) => {
    const step = make("div", { className: branch.chosen ? "step chosen" : "step", textContent: text });
    if (branch.score !== null) {
      step.append(make("span", { className: "score", textContent: percent(branch.score) }));
      step.style.setProperty("--score", branch.score);
    }
    if (branch.ends > 1) step.append(make("span", { className: "tally", textContent: `×${branch.ends}` }));
    return make("li", {}, step, make("ul", { className: branch.children.size > 1 ? "fork" : "" }, ...rows(branch)));
  });
  $("tree").replaceChildren(...rows(root));
}
