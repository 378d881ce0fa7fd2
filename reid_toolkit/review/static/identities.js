// The Identities view: a card per identity, with multi-select by mouse and by keyboard.

import { openCrop } from "./crop.js";
import { createCrop, createElement, describeGroup, formatCount, select } from "./dom.js";
import { fetchJson, perform, state } from "./session.js";

const IDENTITIES_PER_PAGE = 20;
const CROPS_PER_PAGE = 300;
const MIN_VISIBLE_HEIGHT = 80; // pixels
const SEARCH_DELAY_MS = 150;

const cards = select("#cards");
const search = select("#search");
const renameDialog = select("#rename-dialog");
const selectedCrops = new Map(); // by node: selecting a crop selects its whole tracklet
const selectedIdentities = new Map(); // by id
const cropLimits = new Map(); // of the expanded cards, by identity id
let offset = 0;
let showsUnassigned = false;
let shown = { revision: 0, total: 0, identities: [] };
let currentIndex = 0; // the card that actions apply to when no identity is selected
let rangeStart = null;
let requestCount = 0;

export async function renderIdentities() {
  const request = ++requestCount;
  const list = await fetchList();
  if (!list || request !== requestCount) return;
  if (offset && !list.identities.length) return showPage(offset - IDENTITIES_PER_PAGE);
  if (list.revision !== shown.revision) clearSelection();
  const focusedImage = cards.contains(document.activeElement) ? document.activeElement.dataset.image : null;
  shown = list;
  currentIndex = Math.max(0, Math.min(currentIndex, list.identities.length - 1));
  cards.replaceChildren(...list.identities.map(createCard));
  select("#no-identities").hidden = list.total > 0;
  select("#pager").hidden = list.total <= IDENTITIES_PER_PAGE;
  select("#pager span").textContent = `${offset + 1} to ${offset + list.identities.length} of ${list.total}`;
  select("#previous-page").disabled = !offset;
  select("#next-page").disabled = offset + IDENTITIES_PER_PAGE >= list.total;
  select("#show-unassigned span").textContent = state.unassigned_count.toLocaleString("en");
  select("#show-unassigned").ariaPressed = showsUnassigned;
  renderSelection();
  if (focusedImage !== null) {
    const card = cards.children[currentIndex];
    (card?.querySelector(`[data-image="${focusedImage}"]`) ?? card?.querySelector(".crop"))?.focus({ preventScroll: true });
  }
}

/** Handles the keys that have no button. Returns whether `key` was one of them. */
export function handleIdentitiesKey(key, event) {
  const crop = document.activeElement.closest("#cards .crop");
  if (key === "/") search.select();
  else if (key === "escape") clearSelection();
  else if (key === "enter" && crop) openCrop(crop.dataset.image);
  else if (key === "i") cards.children[currentIndex]?.querySelector("input")?.click();
  else if (key.startsWith("arrow")) moveFocus(crop, key, event.shiftKey);
  else return false;
  return true;
}

async function fetchList() {
  if (showsUnassigned) return fetchJson(`unassigned?limit=${cropLimits.get(null) ?? CROPS_PER_PAGE}`);
  const parameters = new URLSearchParams({ query: search.value, offset, limit: IDENTITIES_PER_PAGE });
  const list = await fetchJson(`identities?${parameters}`);
  for (const identity of list?.identities.filter(({ id }) => cropLimits.has(id)) ?? []) {
    Object.assign(identity, await fetchJson(`identities/${identity.id}?limit=${cropLimits.get(identity.id)}`));
  }
  return list;
}

function createCard(identity, index) {
  const crops = identity.crops.map((crop) => {
    const onclick = (event) => selectCrop(event.currentTarget, event.shiftKey);
    const element = createCrop(crop, { onclick, ondblclick: () => openCrop(crop.image), tabIndex: -1 });
    element.firstChild.loading = "lazy";
    return Object.assign(element, { crop, title: "Click to select, double-click to enlarge" });
  });
  if (crops.length) crops[0].tabIndex = 0;
  const hiddenCount = identity.image_count - crops.length;
  const expand = () => {
    cropLimits.set(identity.id, crops.length + CROPS_PER_PAGE);
    renderIdentities();
  };
  const more = hiddenCount > 0 && createElement("button", { className: "more", onclick: expand }, `+${hiddenCount}`);
  const grid = createElement("div", { className: "grid" }, ...crops, more);
  const card = createElement("article", { className: "card" }, createCardHeader(identity), grid);
  for (const type of ["focusin", "pointerdown"]) card.addEventListener(type, () => setCurrentCard(index));
  return card;
}

function createCardHeader(identity) {
  const name = createElement("h2", {}, identity.name || "Unassigned");
  const description = createElement("span", { className: "hint" }, describeGroup(identity));
  if (!identity.name) return createElement("header", {}, name, description);
  const onchange = (event) => {
    if (event.target.checked) selectedIdentities.set(identity.id, identity);
    else selectedIdentities.delete(identity.id);
    renderSelection();
  };
  const checkbox = createElement("input", { type: "checkbox", onchange });
  const status = identity.is_accepted
    ? createElement("span", { className: "badge accepted" }, "accepted")
    : createElement("span", { className: "badge" }, `${Math.round(100 * identity.confidence)}% confident`);
  const onclick = () => performAction("accept", { identities: [identity.id] });
  return createElement(
    "header",
    {},
    createElement("label", { title: "Select this identity (I)" }, checkbox, name),
    status,
    description,
    !identity.is_accepted && createElement("button", { onclick }, "Accept"),
  );
}

function setCurrentCard(index) {
  currentIndex = index;
  renderSelection();
}

function selectCrop(element, extendsRange) {
  const elements = [...cards.querySelectorAll(".crop")];
  if (extendsRange && rangeStart?.isConnected) {
    const ends = [elements.indexOf(rangeStart), elements.indexOf(element)];
    for (const { crop } of elements.slice(Math.min(...ends), Math.max(...ends) + 1)) selectedCrops.set(crop.node, crop);
  } else if (!selectedCrops.delete(element.crop.node)) {
    selectedCrops.set(element.crop.node, element.crop);
  }
  rangeStart = element;
  renderSelection();
}

function clearSelection() {
  selectedCrops.clear();
  selectedIdentities.clear();
  rangeStart = null;
  renderSelection();
}

/** Left and right move between crops, and extend the selection with Shift. Up and down move between cards. */
function moveFocus(crop, key, extendsRange) {
  const step = key === "arrowleft" || key === "arrowup" ? -1 : 1;
  const isVertical = key === "arrowup" || key === "arrowdown";
  let target = cards.children[currentIndex + (isVertical ? step : 0)]?.querySelector(".crop");
  if (crop && !isVertical) {
    const elements = [...cards.querySelectorAll(".crop")];
    target = elements[elements.indexOf(crop) + step];
    rangeStart = extendsRange ? crop : rangeStart;
    if (target && extendsRange) selectCrop(target, true);
  }
  target?.focus({ preventScroll: true });
  (isVertical ? target?.closest(".card") : target)?.scrollIntoView({ block: "nearest" });
}

function getTargetIdentities() {
  const identities = selectedIdentities.size ? [...selectedIdentities.values()] : [shown.identities[currentIndex]];
  return identities.filter((identity) => identity?.name);
}

function renderSelection() {
  for (const element of cards.querySelectorAll(".crop")) element.ariaPressed = selectedCrops.has(element.crop.node);
  shown.identities.forEach((identity, index) => {
    const card = cards.children[index];
    card.classList.toggle("current", index === currentIndex);
    if (identity.name) card.querySelector("input").checked = selectedIdentities.has(identity.id);
  });
  const cropCount = [...selectedCrops.values()].reduce((sum, crop) => sum + crop.node_size, 0);
  const identityCount = selectedIdentities.size;
  const counts = [
    cropCount && formatCount(cropCount, "crop"),
    identityCount && formatCount(identityCount, "identity", "identities"),
  ].filter(Boolean);
  select("#selection").textContent = counts.length
    ? `${counts.join(" and ")} selected. Esc clears.`
    : "Space: select crop · I: identity · Enter: enlarge";
  const movesCrops = cropCount > 0 && identityCount === 1;
  select("#accept").disabled = cropCount > 0 || !getTargetIdentities().length;
  select("#rename").disabled = cropCount > 0 || getTargetIdentities().length !== 1;
  select("#merge").disabled = !movesCrops && (identityCount < 2 || cropCount > 0);
  select("#merge").firstChild.textContent = movesCrops ? "Move into " : "Merge ";
  select("#split").disabled = !cropCount;
  select("#remove").disabled = !cropCount;
}

function performAction(type, overrides = {}, onSaved = undefined) {
  const images = [...selectedCrops.values()].map((crop) => crop.image);
  const identities = getTargetIdentities().map((identity) => identity.id);
  return perform({ type, revision: shown.revision, images, identities, ...overrides }, onSaved);
}

function showPage(pageOffset = 0) {
  offset = pageOffset;
  currentIndex = 0;
  select("main").scrollTo(0, 0);
  return renderIdentities();
}

for (const type of ["accept", "split", "remove"]) select(`#${type}`).onclick = () => performAction(type);
select("#merge").onclick = () => performAction(selectedCrops.size ? "move" : "merge");

select("#rename").onclick = () => {
  const [identity] = getTargetIdentities();
  const target = { identities: [identity.id], revision: shown.revision };
  const input = select("#new-name");
  renameDialog.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    performAction("rename", { ...target, name: input.value }, () => renameDialog.close());
  };
  renameDialog.querySelector(".error").textContent = "";
  renameDialog.showModal();
  input.value = identity.name;
  input.select();
};
select("#cancel-rename").onclick = () => renameDialog.close();

select("#show-unassigned").onclick = () => {
  showsUnassigned = !showsUnassigned;
  showPage();
};

let searchTimer;
search.oninput = () => {
  showsUnassigned = false;
  clearTimeout(searchTimer);
  searchTimer = setTimeout(showPage, SEARCH_DELAY_MS);
};
search.onkeydown = async (event) => {
  if (event.key === "Escape") search.blur();
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  clearTimeout(searchTimer);
  await showPage();
  cards.querySelector(".crop")?.focus();
};

select("#previous-page").onclick = () => showPage(offset - IDENTITIES_PER_PAGE);
select("#next-page").onclick = () => showPage(offset + IDENTITIES_PER_PAGE);

// The current card is always on screen, so that a key never accepts an identity unseen.
select("main").addEventListener("scrollend", () => {
  const top = select("#toolbar").getBoundingClientRect().bottom;
  const isVisible = (card) => {
    const bounds = card.getBoundingClientRect();
    return bounds.bottom > top + MIN_VISIBLE_HEIGHT && bounds.top < innerHeight - MIN_VISIBLE_HEIGHT;
  };
  const visibility = [...cards.children].map(isVisible);
  if (!visibility[currentIndex] && visibility.includes(true)) setCurrentCard(visibility.indexOf(true));
});
