// The Questions view: two groups of crops, and one key per answer.

import { openCrop } from "./crop.js";
import { createCrop, createElement, describeGroup, select } from "./dom.js";
import { perform, state } from "./session.js";

const IMAGE_TIMEOUT_MS = 1000;
let shownQuestion = null;

export async function renderQuestions() {
  const { question, revision } = state;
  const sides = question?.sides.map(createSide) ?? [];
  const images = sides.flatMap((side) => [...side.querySelectorAll("img")]);
  const timeout = new Promise((resolve) => setTimeout(resolve, IMAGE_TIMEOUT_MS));
  await Promise.race([Promise.allSettled(images.map((image) => image.decode())), timeout]);
  if (revision !== state.revision) return;

  shownQuestion = question && { question: question.key, revision };
  select("#question").hidden = !question;
  select("#no-question").hidden = Boolean(question);
  select("#sides").replaceChildren(...sides);
  select("#question-hint").textContent = question?.is_split
    ? "They are now one identity. Different splits it."
    : "They are now apart. Same merges them.";
  renderRecentAnswers();
}

function createSide(group) {
  const crops = group.crops.map((crop) => createCrop(crop, { onclick: () => openCrop(crop.image) }));
  const caption = createElement(
    "figcaption",
    {},
    createElement("strong", {}, group.name || "Unassigned"),
    createElement("span", { className: "hint" }, describeGroup(group)),
  );
  const context = createElement("div", { className: "context" }, ...crops.slice(1));
  return createElement("figure", { className: "side" }, caption, context, crops[0]);
}

function renderRecentAnswers() {
  const recent = state.recent_corrections;
  const dots = recent.map((isCorrection) => createElement("i", { className: isCorrection ? "correction" : "" }));
  const text = recent.length
    ? `${recent.filter(Boolean).length} of your last ${recent.length} answers corrected a pseudo-label`
    : "The most useful questions come first. The small crops are the rest of each group; click any to enlarge it.";
  select("#recent").replaceChildren(...dots, createElement("span", {}, text));
}

for (const button of document.querySelectorAll("#answers button")) {
  button.onclick = () => perform({ type: "answer", relation: button.dataset.relation, ...shownQuestion });
}
