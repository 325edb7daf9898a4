// DOM helpers. Text is only ever assigned to `textContent`, so text from a file cannot become markup.
let downloadUrl = null;

export const getElement = (id) => document.getElementById(id);

export const createElement = (tagName, properties) => Object.assign(document.createElement(tagName), properties);

/** Sets the text of `element` only if it differs, so that screen readers do not announce it again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Shows `text` in the message bar. */
export function showMessage(text) {
  getElement("message").hidden = false;
  setText(getElement("message"), text);
}

export function hideMessage() {
  getElement("message").hidden = true;
  setText(getElement("message"), "");
}

function openViewer(imageUrl, title) {
  Object.assign(getElement("viewer-image"), { src: imageUrl, alt: title });
  getElement("viewer").showModal();
}

/** Returns a button with the image `imageUrl`, which it opens at full size. */
export function createThumbnail(imageUrl, title) {
  const button = createElement("button", { className: "thumbnail", onclick: () => openViewer(imageUrl, title) });
  button.append(createElement("img", { src: imageUrl, alt: title, loading: "lazy" }));
  return button;
}

/** Downloads `content` as the JSON file `fileName`. */
export function downloadJson(fileName, mediaType, content) {
  if (downloadUrl) URL.revokeObjectURL(downloadUrl);
  downloadUrl = URL.createObjectURL(new Blob([JSON.stringify(content)], { type: mediaType }));
  createElement("a", { href: downloadUrl, download: fileName }).click();
}

/** Returns an `<li>` with a bold `title`, the strings `lines` below it, and a thumbnail if `imageUrl` is given. */
export function createListItem(title, lines, imageUrl) {
  const item = createElement("li");
  if (imageUrl) item.append(createThumbnail(imageUrl, title));
  const textBlock = createElement("div");
  textBlock.append(createElement("b", { textContent: title }));
  for (const line of lines) textBlock.append(createElement("span", { textContent: line }));
  item.append(textBlock);
  return item;
}

/** Calls `callback(file)` whenever a file is chosen in `input`, even if it is the same file again. */
export function onFileSelected(input, callback) {
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) callback(file);
  };
}
