//! `#[derive(Data)]`. Use it through the `rampion` crate.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, parse_macro_input, parse_quote};

/// Lets a struct whose fields are all `Data` be sent and received.
#[proc_macro_derive(Data)]
pub fn derive_data(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let name = &input.ident;
    let fields = match &input.data {
        syn::Data::Struct(data) if !data.fields.is_empty() => &data.fields,
        syn::Data::Struct(_) => return Err(Error::new_spanned(name, "a struct without fields has no data to send")),
        _ => {
            let message = "only a struct can be `Data`, since a peer may send any bytes: use `send_object` and serde";
            return Err(Error::new_spanned(name, message));
        }
    };
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let members = fields.members();
    let bounds = &mut input.generics.make_where_clause().predicates;
    bounds.extend(types.iter().map(|ty| -> syn::WherePredicate { parse_quote!(#ty: ::rampion::Data) }));
    bounds.push(parse_quote!(Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static));
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        unsafe impl #parameters ::rampion::Data for #name #arguments #bounds {
            const LAYOUT: ::rampion::Layout = ::rampion::Layout::of_fields::<Self>(&[
                #((::core::mem::offset_of!(Self, #members), <#types as ::rampion::Data>::LAYOUT)),*
            ]);
        }

        impl #parameters ::rampion::Buf for #name #arguments #bounds {
            type Item = Self;

            fn items(&self) -> &[Self] {
                ::core::slice::from_ref(self)
            }
        }

        impl #parameters ::rampion::BufMut for #name #arguments #bounds {
            fn items_mut(&mut self) -> &mut [Self] {
                ::core::slice::from_mut(self)
            }
        }
    })
}
