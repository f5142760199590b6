// The buttons that choose which metric a table shows.
for (const group of document.querySelectorAll(".switch")) {
  const buttons = [...group.querySelectorAll(".tabs button")];
  const panels = group.querySelectorAll(".panel");
  for (const chosen of buttons) {
    chosen.onclick = () => buttons.forEach((button, place) => {
      button.setAttribute("aria-pressed", button === chosen);
      panels[place].hidden = button !== chosen;
    });
  }
}
