// Keeps a harness view's columns and charts through a reload, Back and Forward.
//
// MLflow copies a view's filter and order (its "facets") into the address, and ignores the view
// whenever an address has a facet. So on arrival this takes the facets out, lets MLflow apply the
// view again, and then puts back those that the user had changed. It touches nothing but the
// address: saving or discarding the view removes its key, and then this does nothing.
(() => {
  const ORDER = ["orderByKey", "orderByAsc"];
  const FACETS = [
    ...ORDER, "searchFilter", "startTime", "lifecycleFilter", "modelVersionFilter", "datasetsFilter",
  ];
  const push = history.pushState.bind(history);
  const replace = history.replaceState.bind(history);
  let shown = null; // the view on the page
  let changed = {}; // the user's facets, while MLflow applies the view again

  function address() {
    const [path, ...rest] = location.hash.split("?");
    const query = new URLSearchParams(rest.join("?"));
    const key = query.get("viewStateShareKey");
    const view = /^harness(-\d+)?$/.test(key) ? `harness.view:${path}:${key}` : null;
    const facets = Object.fromEntries([...query].filter(([name]) => FACETS.includes(name)));
    return { path, query, view, facets, hasFacets: Object.keys(facets).length > 0 };
  }

  function arrive() {
    const { path, query, view, facets, hasFacets } = address();
    if (view === shown) return;
    shown = view;
    changed = {};
    if (!view || !hasFacets) return;
    // The rest follow the view, which a later sweep may have given another order.
    const applied = JSON.parse(sessionStorage.getItem(view)) ?? {};
    const differs = name => facets[name] !== applied[name];
    const isOwn = name => (ORDER.includes(name) ? ORDER.some(differs) : differs(name));
    changed = Object.fromEntries(Object.entries(facets).filter(([name]) => isOwn(name)));
    FACETS.forEach(name => query.delete(name));
    replace(history.state, "", `${path}?${query}`);
  }

  function restore(view, facets) {
    const now = address();
    if (now.view !== view || !Object.keys(facets).length) return;
    Object.entries(facets).forEach(([name, value]) => now.query.set(name, value));
    replace(history.state, "", `${now.path}?${now.query}`);
    dispatchEvent(new PopStateEvent("popstate", { state: history.state })); // for MLflow's router
  }

  history.pushState = (...args) => {
    push(...args);
    shown = address().view;
    changed = {};
  };
  history.replaceState = (...args) => {
    const before = address();
    replace(...args);
    const { view, facets, hasFacets } = address();
    shown = view;
    if (view && view === before.view && hasFacets && !before.hasFacets) {
      sessionStorage.setItem(view, JSON.stringify(facets));
      setTimeout(restore, 0, view, changed);
      changed = {};
    }
  };
  addEventListener("popstate", arrive); // added first, so it runs before MLflow's own
  arrive();
})();
