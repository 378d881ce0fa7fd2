// Element helpers. Text is only ever appended as text nodes, so a name can never become markup.

export const select = (selector) => document.querySelector(selector);

/** Creates a `tag` element with DOM `properties` and `children` (nodes or strings; falsy ones are omitted). */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** Creates the button that shows `crop`, with its camera. */
export function createCrop(crop, properties = {}) {
  const image = createElement("img", { src: `images/${crop.image}`, alt: `Crop ${crop.image}`, draggable: false });
  const camera = crop.camera && createElement("span", { className: "camera", title: "Camera" }, crop.camera);
  const button = createElement("button", { className: "crop", ...properties }, image, camera);
  Object.assign(button.dataset, { image: crop.image, node: crop.node });
  button.classList.toggle("labeled", crop.is_labeled);
  return button;
}

/** Fills the description list `list` with the non-empty values of `valueByTerm`. */
export function fillList(list, valueByTerm) {
  const entries = Object.entries(valueByTerm).filter(([, value]) => value !== "");
  const createEntry = ([term, value]) =>
    createElement("div", {}, createElement("dt", {}, term), createElement("dd", {}, value.toLocaleString("en")));
  list.replaceChildren(...entries.map(createEntry));
}

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

export function describeGroup(group) {
  const crops = formatCount(group.image_count, "crop");
  return group.camera_count ? `${crops} · ${formatCount(group.camera_count, "camera")}` : crops;
}

/** Shows `message` for a few seconds. An error goes into the open dialog, if there is one. */
export function showMessage(message, isError = false) {
  const dialogError = select("dialog[open] .error");
  if (isError && dialogError) {
    dialogError.textContent = message;
    return;
  }
  const toast = select("#toast");
  toast.textContent = message;
  toast.classList.toggle("error", isError);
  const keyframes = [{ opacity: 1 }, { opacity: 1, offset: 0.9 }, { opacity: 0 }];
  toast.getAnimations().forEach((animation) => animation.cancel());
  toast.animate(keyframes, isError ? 8000 : 3000);
}
