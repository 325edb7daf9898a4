/* An offline map of a flight. It needs Leaflet and map.css, and nothing of the page around it. */
"use strict";

class FlightMap {
  static CLUSTER_RADIUS_PX = 46;
  static MAX_FIT_ZOOM = 19;
  static MAX_DEFAULT_FOOTPRINTS = 50;
  static GRID_SPACING_PX = 150;
  static LABEL_COLORS = { fire: "#d11f00", hotspot: "#b35900", smoke: "#00688c" };
  static INACTIVE_COLOR = "#666";
  static CHANGE_COLORS = {
    new: "#d11f00",
    grown: "#c75b00",
    unchanged: "#8a6d00",
    shrunk: "#0072b2",
    gone: "#007a4d",
    not_revisited: "#7b2d9e",
  };
  static LAYER_STYLES = {
    coverage: { title: "Examined ground", color: "#00d45a", weight: 3, fillOpacity: 0.05 },
    footprints: { title: "Footprints", color: "#555", weight: 1, fill: false },
    search_area: { title: "Search area", color: "#0033cc", weight: 2, dashArray: "10 6", fill: false },
    gaps: { title: "Not examined", color: "#8a6100", weight: 1, fillColor: "#ffc400", fillOpacity: 0.55 },
    exclusions: { title: "Exclusion zones", color: "#222", weight: 2, dashArray: "3 5", fillColor: "#fff", fillOpacity: 0.4 },
    changes: { title: "Changes", weight: 3, fillOpacity: 0.35 },
    perimeters: { title: "Perimeters", weight: 3, fillOpacity: 0.15 },
  };

  #control;
  #onSelect;
  #referenceLongitude = null;
  #overlays = new Map();
  #events = [];
  #eventsById = new Map();
  #selectedId = null;
  #markers = L.layerGroup();
  #grid = L.layerGroup();
  #bounds = L.latLngBounds([]);

  /** `onSelect(id)` is called when the user chooses an event, or an unconfirmed detection, on the map. */
  constructor(element, onSelect = () => {}) {
    this.#onSelect = onSelect;
    const options = { preferCanvas: true, attributionControl: false, zoomControl: false, maxZoom: 23, zoomSnap: 0.25 };
    this.leaflet = L.map(element, options);
    L.control.scale({ position: "bottomright" }).addTo(this.leaflet);
    this.#control = L.control.layers().addTo(this.leaflet);
    // The controls are on the right, because the grid's labels are on the left.
    L.control.zoom({ position: "topright" }).addTo(this.leaflet);
    this.#addButton("All", "Show the whole flight", () => this.fitAll());
    this.leaflet.createPane("background").style.zIndex = 250;
    this.#markers.addTo(this.leaflet);
    this.#setOverlay("Coordinate grid", this.#grid);
    this.leaflet.on("moveend", () => {
      this.#drawGrid();
      this.#drawMarkers();
    });
  }

  /** Each of `tiles` has a `uri` and `bounds`: west, south, east and north in degrees. */
  setBackground(title, tiles) {
    const images = tiles.map(({ uri, bounds: [west, south, east, north] }) => {
      const corner = this.#toLatLng(south, west);
      return L.imageOverlay(uri, [corner, [north, corner.lng + east - west]], { pane: "background" });
    });
    this.#setOverlay(title, L.layerGroup(images));
  }

  /** `name` is a key of `LAYER_STYLES`. A GeoJSON feature may have the properties `title`, `event` and `status`. */
  setFeatures(name, features) {
    const { title, ...style } = FlightMap.LAYER_STYLES[name];
    const layer = L.geoJSON(null, {
      coordsToLatLng: ([lon, lat]) => this.#toLatLng(lat, lon),
      pointToLayer: (_, position) => L.circleMarker(position, { radius: 10 }),
      interactive: features.some((feature) => feature.properties?.title),
      style: ({ properties }) => ({ color: this.#getFeatureColor(properties), ...style }),
      onEachFeature: ({ properties }, shape) => {
        if (properties?.title) shape.bindTooltip(() => FlightMap.#createElement("span", "", properties.title), { sticky: true });
        if (name === "perimeters") shape.on("click", () => this.#onSelect(properties.event));
      },
    });
    // Thousands of footprints hide the ground and delay the page, so they are built when they are first shown.
    const isVisible = name !== "footprints" || features.length <= FlightMap.MAX_DEFAULT_FOOTPRINTS;
    if (isVisible) layer.addData(features);
    else layer.once("add", () => layer.addData(features));
    if (name !== "exclusions") this.#bounds.extend(layer.getBounds());
    this.#setOverlay(title, layer, isVisible);
  }

  /** Each of `paths` has `points`, as latitude and longitude, and `is_photos`. */
  setPaths(paths) {
    const layer = L.featureGroup();
    for (const { points, is_photos: isPhotos } of paths) {
      const positions = points.map(([lat, lon]) => this.#toLatLng(lat, lon));
      const style = { color: "#222", weight: 1, interactive: false };
      L.polyline(positions, { ...style, color: "#fff", weight: 2, opacity: 0.5 }).addTo(layer);
      L.polyline(positions, { ...style, dashArray: isPhotos ? "3 5" : null }).addTo(layer);
      L.circleMarker(positions[0], { ...style, radius: 5, fillColor: "#fff", fillOpacity: 1 }).addTo(layer);
    }
    this.#bounds.extend(layer.getBounds());
    this.#setOverlay("Flight path", layer);
  }

  /**
   * `events` are in order of severity. Each has `id`, `title`, `label`, `lat`, `lon` and `error_m`, and may have
   * `is_inactive`, `is_unconfirmed`, and `is_drone` if the position is the drone's instead of the fire's.
   */
  setEvents(events) {
    const mapped = events.map((event) => ({ ...event, position: this.#toLatLng(event.lat, event.lon) }));
    this.#events = [...mapped.filter((event) => !event.is_inactive), ...mapped.filter((event) => event.is_inactive)];
    this.#eventsById = new Map(mapped.map((event) => [event.id, event]));
    const circles = L.layerGroup();
    for (const event of mapped) {
      this.#bounds.extend(event.position.toBounds(2 * (event.error_m ?? 0)));
      if (!event.error_m) continue;
      const color = this.#getFeatureColor({ event: event.id });
      const style = { color, weight: 1.5, dashArray: "5 4", fillOpacity: 0.05, interactive: false };
      L.circle(event.position, { radius: event.error_m, ...style }).addTo(circles);
    }
    if (mapped.length) this.#setOverlay("Error circles", circles);
    for (const layer of this.#overlays.values()) layer.resetStyle?.();
    if (this.leaflet.getZoom() !== undefined) this.#drawMarkers();
  }

  /** Show everything that has been added. Call it once before any other change of the view. */
  fitAll() {
    this.leaflet.invalidateSize({ pan: false });
    const padding = { paddingTopLeft: [40, 56], paddingBottomRight: [64, 30] };
    this.leaflet.fitBounds(this.#bounds, { ...padding, maxZoom: FlightMap.MAX_FIT_ZOOM, animate: false });
  }

  /** Call `resize`, which changes the size of the map's element, and keep the same ground in view. */
  resizeKeepingView(resize) {
    const view = this.leaflet.getBounds().pad(-0.05);
    resize();
    this.leaflet.invalidateSize({ pan: false });
    this.leaflet.fitBounds(view, { animate: false });
  }

  /** Highlight the event `id` and bring it into view; with `shouldZoom`, fill the view with its surroundings. */
  selectEvent(id, shouldZoom = false) {
    const event = this.#eventsById.get(id);
    this.#selectedId = id;
    if (event && shouldZoom) {
      this.leaflet.fitBounds(event.position.toBounds(Math.max(60, 3 * (event.error_m ?? 0))), { animate: false });
    } else if (event) {
      this.leaflet.panInside(event.position, { padding: [40, 40], animate: false });
    }
    this.#drawMarkers();
  }

  /** Return the titles of the visible layers, each with the CSS of a swatch, for a legend. */
  getLegend() {
    return Object.values(FlightMap.LAYER_STYLES)
      .filter(({ title }) => this.#overlays.has(title) && this.leaflet.hasLayer(this.#overlays.get(title)))
      .filter(({ title }) => title !== FlightMap.LAYER_STYLES.changes.title)
      .map(({ title, color = FlightMap.LABEL_COLORS.fire, dashArray, fillColor }) => ({
        title,
        css: `border: 2px ${dashArray ? "dashed" : "solid"} ${color}; background: ${fillColor ?? "none"}`,
      }));
  }

  static #createElement(tag, className, textContent = "") {
    return Object.assign(document.createElement(tag), { className, textContent });
  }

  /** Longitudes are unwrapped around the first one, so that a flight over the antimeridian stays in one piece. */
  #toLatLng(lat, lon) {
    this.#referenceLongitude ??= lon;
    return L.latLng(lat, lon + 360 * Math.round((this.#referenceLongitude - lon) / 360));
  }

  #getFeatureColor(properties) {
    const event = this.#eventsById.get(properties?.event);
    const eventColor = event?.is_inactive ? FlightMap.INACTIVE_COLOR : FlightMap.LABEL_COLORS[event?.label ?? "fire"];
    return FlightMap.CHANGE_COLORS[properties?.status] ?? eventColor;
  }

  /** Replace the layer named `title`, and keep the user's choice of whether it is shown. */
  #setOverlay(title, layer, isVisible = true) {
    const previous = this.#overlays.get(title);
    if (previous ? this.leaflet.hasLayer(previous) : isVisible) layer.addTo(this.leaflet);
    if (previous) this.#control.removeLayer(previous.remove());
    this.#control.addOverlay(layer, title);
    this.#overlays.set(title, layer);
  }

  #addButton(text, title, onClick) {
    const bar = FlightMap.#createElement("div", "leaflet-bar");
    const button = bar.appendChild(FlightMap.#createElement("button", "map-button", text));
    button.title = button.ariaLabel = title;
    button.onclick = onClick;
    L.DomEvent.disableClickPropagation(bar);
    Object.assign(L.control({ position: "topright" }), { onAdd: () => bar }).addTo(this.leaflet);
  }

  /** Group the events in view whose markers would overlap. A group's first member is its most severe. */
  #clusterEvents() {
    const view = this.leaflet.getBounds().pad(0.2);
    const clusters = [];
    for (const event of this.#events.filter(({ position }) => view.contains(position))) {
      const point = this.leaflet.project(event.position);
      const cluster = clusters.find((other) => other.point.distanceTo(point) < FlightMap.CLUSTER_RADIUS_PX);
      if (cluster) cluster.members.push(event);
      else clusters.push({ point, members: [event] });
    }
    return clusters.map(({ members }) => members);
  }

  #drawMarkers() {
    this.#markers.clearLayers();
    for (const [rank, members] of this.#clusterEvents().entries()) {
      const [event] = members;
      const pin = FlightMap.#createElement("div", `pin ${event.label}`, event.is_unconfirmed ? "?" : event.id);
      pin.dataset.event = event.id;
      pin.classList.toggle("drone", Boolean(event.is_drone));
      pin.classList.toggle("inactive", Boolean(event.is_inactive));
      pin.classList.toggle("unconfirmed", Boolean(event.is_unconfirmed));
      pin.classList.toggle("selected", members.some(({ id }) => id === this.#selectedId));
      if (members.length > 1) pin.append(FlightMap.#createElement("small", "", `+${members.length - 1}`));
      // The marker stands above its position, so that it does not hide a small perimeter.
      const icon = L.divIcon({ html: pin, className: "", iconSize: [30, 30], iconAnchor: [15, 38] });
      L.marker(event.position, { icon, title: event.title, zIndexOffset: -100 * rank + 100_000 })
        .on("click keypress", () => (members.length > 1 ? this.#openCluster(members) : this.#onSelect(event.id)))
        .addTo(this.#markers);
    }
  }

  /** List `members`, since events at one position cannot be separated by zooming. */
  #openCluster(members) {
    const list = FlightMap.#createElement("div", "cluster-list");
    const addItem = (text, onClick) => {
      list.appendChild(FlightMap.#createElement("button", "", text)).onclick = () => {
        this.leaflet.closePopup();
        onClick();
      };
    };
    const bounds = L.latLngBounds(members.map(({ position }) => position));
    addItem(`Zoom to these ${members.length}`, () => this.leaflet.fitBounds(bounds, { padding: [60, 60], maxZoom: 21 }));
    for (const event of members) addItem(event.title, () => this.#onSelect(event.id));
    this.leaflet.openPopup(list, members[0].position, { maxHeight: 220, maxWidth: 240, offset: [0, -28] });
  }

  #drawGrid() {
    this.#grid.clearLayers();
    const view = this.leaflet.getBounds();
    const size = this.leaflet.getSize();
    const [west, south, east, north] = [view.getWest(), view.getSouth(), view.getEast(), view.getNorth()];
    const addLine = (start, end, text, className) => {
      L.polyline([start, end], { color: "#fff", weight: 2, opacity: 0.25, interactive: false }).addTo(this.#grid);
      L.polyline([start, end], { color: "#000", weight: 0.6, opacity: 0.45, interactive: false }).addTo(this.#grid);
      const html = FlightMap.#createElement("span", `grid-label ${className}`, text);
      const icon = L.divIcon({ html, className: "", iconSize: [0, 0] });
      L.marker(start, { icon, interactive: false, keyboard: false }).addTo(this.#grid);
    };
    for (const [lat, decimals] of FlightMap.#listGridValues(south, north, size.y)) {
      addLine([lat, west], [lat, east], `${lat.toFixed(decimals)}°`, "latitude");
    }
    for (const [lon, decimals] of FlightMap.#listGridValues(west, east, size.x)) {
      const wrapped = L.Util.wrapNum(lon, [-180, 180], true);
      addLine([north, lon], [south, lon], `${wrapped.toFixed(decimals)}°`, "longitude");
    }
  }

  /** Yield the multiples of a round step from `low` to `high` degrees, each with the decimals that it needs. */
  static *#listGridValues(low, high, lengthPx) {
    const minStep = ((high - low) * FlightMap.GRID_SPACING_PX) / lengthPx / 1.5;
    const power = 10 ** Math.floor(Math.log10(minStep));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((candidate) => candidate >= minStep);
    const decimals = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
    for (let index = Math.ceil(low / step); index * step <= high; index++) yield [index * step, decimals];
  }
}
