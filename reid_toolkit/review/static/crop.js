// The dialog that shows one crop enlarged, with its columns and the nearest other identities.

import { createCrop, createElement, describeGroup, fillList, select } from "./dom.js";
import { fetchJson, perform } from "./session.js";

const dialog = select("#crop-dialog");

export async function openCrop(image) {
  const crop = await fetchJson(`crops/${image}`);
  if (!crop) return;
  select("#large-crop").src = `images/${image}`;
  select("#crop-identity").textContent = crop.identity || "Unassigned";
  fillList(select("#crop-details"), { Camera: crop.camera, Tracklet: crop.tracklet, Frame: crop.frame, Path: crop.path });
  select("#neighbors").replaceChildren(...crop.neighbors.map((neighbor) => createNeighbor(neighbor, crop)));
  dialog.querySelector(".error").textContent = "";
  dialog.showModal();
}

function createNeighbor(neighbor, crop) {
  const createAction = (label, action) => {
    const onclick = () => perform({ ...action, revision: crop.revision }, () => dialog.close());
    return createElement("button", { onclick }, label);
  };
  const crops = neighbor.crops.map((other) => createCrop(other, { tabIndex: -1, onclick: () => openCrop(other.image) }));
  const moveLabel = crop.node_size > 1 ? "Move tracklet here" : "Move crop here";
  const actions = [
    createAction(moveLabel, { type: "move", images: [crop.image], identities: [neighbor.id] }),
    crop.identity && createAction("Merge identities", { type: "merge", identities: [crop.identity_id, neighbor.id] }),
  ];
  const description = createElement(
    "div",
    {},
    createElement("strong", {}, neighbor.name),
    createElement("p", { className: "hint" }, `${describeGroup(neighbor)} · cosine ${neighbor.cosine.toFixed(2)}`),
    ...actions,
  );
  return createElement("div", { className: "neighbor" }, description, createElement("div", { className: "grid" }, ...crops));
}

dialog.onclick = (event) => {
  const bounds = dialog.getBoundingClientRect();
  const isInside = event.x >= bounds.left && event.x <= bounds.right && event.y >= bounds.top && event.y <= bounds.bottom;
  if (event.target === dialog && !isInside) dialog.close();
};
