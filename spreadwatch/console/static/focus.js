// Finds an element again after its view has been rebuilt, so that going back restores the keyboard focus.

// Return a string that identifies `element` among those of its view.
export function identifyElement(element) {
  const ancestorKeys = [];
  for (let node = element; node; node = node.parentElement) if (node.key != null) ancestorKeys.push(node.key);
  return JSON.stringify([ancestorKeys, element.nodeName, element.getAttribute("href") ?? element.ariaLabel ?? element.textContent]);
}

// Focus the element under `root` that has `elementId`, if there is one, without scrolling.
export function restoreFocus(root, elementId) {
  const candidates = root.querySelectorAll("a, button, input, select, summary");
  [...candidates].find((element) => identifyElement(element) === elementId)?.focus({ preventScroll: true });
}
