mod chart_schema;
mod gates;
mod kinds;
mod manual;
mod schema;
