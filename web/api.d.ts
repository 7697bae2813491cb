// What the dashboard reads of the services' answers. Times are RFC 3339.
declare namespace Api {
  interface Session {
    name: string;
    role: string;
    location: string;
    now: string;
  }

  interface Paged {
    next?: string | null;
  }

  interface Prices {
    currency?: string | null;
    prices: { start: string; price: number | null; estimated?: boolean }[];
  }

  interface LocalPrice {
    start: string;
    outsidePrice: number;
    fees: number;
    estimated: boolean;
  }

  interface LoadSlot {
    start: string;
    price: number | null;
    estimated: boolean;
    baseKw: number;
    unmanagedKw: number;
    plannedKw: number;
    meteredKw: number | null;
    importLimitKw: number | null;
    exportLimitKw: number | null;
  }

  interface Location {
    name: string;
    plannedKw: number[];
    importLimitKw: (number | null)[];
    exportLimitKw: (number | null)[];
    overloadKw: number[];
    congestionPrice: number[];
  }

  interface Locations extends Paged {
    start: string;
    count: number;
    overloaded: number;
    locations: Location[];
  }

  interface Round {
    round: number;
    time: string;
    offers: number;
    macroOffers: number;
    waiting: number;
    saving: number;
    directSaving: number;
    missedSaving: number;
    unknownLocations: string[];
  }

  interface Alert {
    rule: string;
    owner?: string;
    device?: string;
    location?: string;
    began: string;
    detail: string;
  }

  interface Schedule {
    start: string;
    energy: number[];
  }

  interface Outline {
    firstStart: string;
    lastStart: string;
    seconds: number[];
    lower: number[];
    upper: number[];
    unmanaged: Schedule;
    schedule: Schedule | null;
  }

  interface Offer {
    id: string;
    owner: string;
    locationID: string;
    der: string | null;
    state: string;
    stateReason: string | null;
    live: boolean;
    firm: boolean;
    agent: string | null;
    round: number | null;
    received: string | null;
    outline: Outline | null;
  }

  interface MacroOffer {
    id: string;
    locationID: string;
    members: number;
    outline: Outline;
  }

  interface Program {
    name: string;
    energyKwh?: number[];
    minutes?: number;
    powerKw?: number;
  }

  interface Device {
    id: string;
    owner: string;
    name?: string;
    kind: string;
    programs?: Program[];
    energyKwh?: number;
    minC?: number;
    maxC?: number;
    setpoint: { powerKw: number; until?: string };
    status: { online?: boolean; pluggedIn?: boolean; temperatureC?: number; storedKwh?: number };
    rules?: object[];
    offer: Outlook | null;
  }

  interface Outlook {
    id: string;
    state: string;
    stateReason?: string;
    nextStart: string | null;
    opens: string | null;
    deadline: string;
    energyKwh: number | null;
    hurried: boolean;
  }

  interface Counts {
    live: number;
    unscheduled: number;
  }

  // Money is in millionths of the currency.
  interface Statement {
    owner: string;
    paid: number;
    unmanaged: number;
    reward: number;
    meteredKwh: number;
    missingReadings: number;
    estimatedPrices: number;
    asAggregator?: Record<string, number>;
  }

  interface Statements extends Paged {
    currency: string | null;
    statements: Statement[];
  }

  interface CurveStep {
    price: number;
    energy: number;
    accepted: number;
    total: number;
  }

  interface Curves {
    price: number | null;
    outsidePrice: number | null;
    estimated: boolean;
    fixed: number;
    importLimit: number | null;
    supply: CurveStep[];
    demand: CurveStep[];
  }

  interface Clearing {
    clearing: number;
    time: string;
    cause: string;
    macroOffers: number;
    plainBids: number;
    bought: number;
    sold: number;
    overload: number;
  }

  interface PricesRead extends Prices {
    prices: { start: string; price: number }[];
    layout: string;
    area: string | null;
    unit: string | null;
    stepSeconds: number;
    slots: number;
    from: string;
    to: string;
  }

  // A constant, or values that change over time.
  type GridColumn = number | null | { before?: number | null; values: (number | null)[] };

  interface GridRead {
    locations: number;
    grid: { locations: ({ name?: string; parent?: string } & Record<string, GridColumn | string | undefined>)[] };
  }

  interface PriceSource {
    source: string | null;
    lastSuccess?: string | null;
    lastError?: string | null;
    nextTry?: string | null;
  }

  interface Counted<T> {
    data: T[];
    count: number;
  }

  interface Member {
    name: string;
    role: string;
    location: string;
    createdAt: string;
    certificateExpires?: string;
    systemId: number | null;
    connected: boolean | null;
  }

  interface Enrolled {
    name: string;
    role: string;
    authority: string;
    certificate: string;
    key: string;
    credentials: string;
  }

  interface Invitation {
    link: string;
    code: string;
    expires: string;
    qr: string[];
  }

  interface System {
    id: number;
    systemName: string;
    address: string;
    port: number;
  }

  interface Provision {
    id: number;
    serviceDefinition: { id: number; serviceDefinition: string };
    interfaces: { id: number; interfaceName: string }[];
  }

  interface Entry extends Provision {
    provider: System;
    serviceUri: string;
  }

  interface Rule extends Provision {
    consumerSystem: System;
    providerSystem: System;
  }

  interface Deed {
    id: number;
    time: string;
    actor: string;
    action: string;
    detail: Record<string, unknown>;
  }
}
