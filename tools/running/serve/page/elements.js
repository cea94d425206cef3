// Text from the server only ever goes into textContent, so a camera's name stays text.

export function setText(parent, selector, text) {
  parent.querySelector(selector).textContent = text;
}

export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

/** Keep one child of `parent` for each item, and update them in place so that nothing flickers. */
export function showList(parent, template, items, show) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(fromTemplate(template));
  items.forEach((item, index) => show(parent.children[index], item, index));
}
