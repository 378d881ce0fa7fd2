// The header, the Train view, switching between views, and keyboard shortcuts.

import { createElement, fillList, formatCount, select, showMessage } from "./dom.js";
import { handleIdentitiesKey, renderIdentities } from "./identities.js";
import { renderQuestions } from "./questions.js";
import { perform, refreshState, state, subscribe } from "./session.js";

const RENDERERS = { questions: renderQuestions, identities: renderIdentities, train: renderTrain };

function getView() {
  const view = location.hash.slice(1);
  return Object.hasOwn(RENDERERS, view) ? view : "questions";
}

async function renderPage() {
  document.title = `${state.title} · reid review`;
  select("#title").textContent = state.title;
  select("#progress").textContent = [
    formatCount(state.answer_count, "answer"),
    formatCount(state.correction_count, "correction"),
    `${Math.floor((100 * state.labeled_count) / state.image_count)}% of ${formatCount(state.image_count, "crop")} accepted`,
  ].join(" · ");
  Object.assign(select("#undo"), { disabled: !state.last_action, title: state.last_action ?? "" });
  const view = getView();
  for (const button of document.querySelectorAll("nav button")) {
    button.ariaCurrent = button.dataset.view === view;
    select(`#${button.dataset.view}`).hidden = button.dataset.view !== view;
  }
  await RENDERERS[view]();
}

function renderTrain() {
  fillList(select("#totals"), {
    answers: state.answer_count,
    constraints: state.constraint_count,
    "accepted crops": state.labeled_count,
    identities: state.identity_count,
    "unassigned crops": state.unassigned_count,
  });
  select("#commands").replaceChildren(...Object.entries(state.commands).map(createCommand));
  select("#directory").textContent = state.directory;
}

function createCommand([purpose, command]) {
  const onclick = async () => {
    await navigator.clipboard.writeText(command);
    showMessage("Copied");
  };
  const header = createElement("header", {}, createElement("h3", {}, purpose), createElement("button", { onclick }, "Copy"));
  return createElement("article", { className: "card" }, header, createElement("pre", {}, command));
}

function handleKey(event) {
  const key = event.key?.toLowerCase();
  const isTyping = event.target.matches("input:not([type=checkbox])");
  const hasModifier = event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey));
  if (!key || !state || isTyping || hasModifier || select("dialog[open]")) return;
  const button = [...document.querySelectorAll("[data-keys]")].find(
    (candidate) => candidate.dataset.keys.split(" ").includes(key) && candidate.checkVisibility(),
  );
  if (button && !event.repeat) button.click(); // a held key must not answer questions unseen
  if (button || (getView() === "identities" && handleIdentitiesKey(key, event))) event.preventDefault();
}

for (const button of document.querySelectorAll("nav button")) {
  button.onclick = () => {
    history.replaceState(null, "", `#${button.dataset.view}`);
    renderPage();
  };
}
select("#undo").onclick = () => perform({ type: "undo" });
addEventListener("keydown", handleKey);
addEventListener("focus", refreshState); // another tab may have made changes
subscribe(renderPage);
await refreshState();
