mod gates;
mod kinds;
mod manual;
mod schema;
