// The theme, printing, and the start.

function startTheme() {
  const [system, chosen] = [matchMedia("(prefers-color-scheme: dark)"), document.documentElement.dataset];
  const isDark = () => (chosen.theme ? chosen.theme === "dark" : system.matches);
  const show = () => byId("theme").setAttribute("aria-checked", String(isDark()));
  byId("theme").addEventListener("click", () => {
    chosen.theme = isDark() ? "light" : "dark";
    show();
  });
  system.addEventListener("change", show);
  show();
}

/** Paper cannot be unfolded, so it gets every finding and tenant, and the paths between tenants opened. */
function preparePrint() {
  showFindings(report.findings.items.length - 1);
  showTenants(report.tenants.items.length - 1);
  for (const details of document.querySelectorAll("#tenants details, #sources")) details.setAttribute("open", "");
}

startTheme();
showSummary();
startPaths();
startMatrix();
showTenants();
showFindings();
showChain();
showCoverage();
startSearch();
addEventListener("beforeprint", preparePrint);
