<?xml version="1.0" encoding="utf-8"?>
<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx" xmlns:sap="http://www.sap.com/Protocols/SAPData">
  <edmx:DataServices>
    <Schema Namespace="com.example.Model" Alias="M" xmlns="http://docs.oasis-open.org/odata/ns/edm">
      <EntityType Name="Base" Abstract="true">
        <Key><PropertyRef Name="No"/><PropertyRef Name="null"/></Key>
        <Property Name="No" Type="Edm.String" Nullable="false"/>
        <Property Name="null" Type="Edm.Int32" Nullable="false"/>
        <Property Name="ModifiedAt" Type="Edm.DateTimeOffset"/>
      </EntityType>
      <EntityType Name="Middle" BaseType="M.Base"/>
      <EntityType Name="Derived" BaseType="com.example.Model.Middle">
        <NavigationProperty Name="Contained" Type="Collection(M.Derived)" ContainsTarget="true"/>
      </EntityType>
      <EntityType Name="Gateway">
        <Key><PropertyRef Name="Id"/></Key>
        <Property Name="Id" Type="Edm.String" Nullable="false"/>
        <Property Name="ChangedAt" Type="Edm.DateTimeOffset" sap:filterable="false"/>
      </EntityType>
      <EntityType Name="Keyless"><Property Name="Total" Type="Edm.Decimal"/></EntityType>
      <EntityType Name="Nested">
        <Key><PropertyRef Name="Address/Zip" Alias="Zip"/></Key>
        <Property Name="Address" Type="M.Address"/>
      </EntityType>
      <EntityContainer Name="Container">
        <EntitySet Name="SalesOrders" EntityType="M.Derived"/>
        <EntitySet Name="Sales_Orders" EntityType="M.Derived"/>
        <EntitySet Name="GLAccounts" EntityType="M.Derived"/>
        <EntitySet Name="Auftr&#228;ge" EntityType="M.Derived"/>
        <EntitySet Name="订单" EntityType="M.Derived"/>
        <EntitySet Name="Null" EntityType="M.Derived"/>
        <EntitySet Name="_007" EntityType="M.Derived"/>
        <EntitySet Name='a: "b" #c' EntityType="M.Derived"/>
        <EntitySet Name="AnEntitySetWhoseNameIsMuchLongerThanAnyRouteMayBeCalledOne" EntityType="M.Derived"/>
        <EntitySet Name="AnEntitySetWhoseNameIsMuchLongerThanAnyRouteMayBeCalledTwo" EntityType="M.Derived"/>
        <EntitySet Name="Gateway" EntityType="M.Gateway"/>
        <EntitySet Name="Restricted" EntityType="M.Derived"/>
        <EntitySet Name="Costs${secrets.X}" EntityType="M.Derived"/>
        <EntitySet Name="Two&#10;lines: x" EntityType="M.Derived"/>
        <EntitySet Name="Totals" EntityType="M.Keyless"/>
        <EntitySet Name="Places" EntityType="M.Nested"/>
        <EntitySet Name="Foreign" EntityType="Other.Type"/>
        <EntitySet Name="Children" EntityType="M.Derived" sap:addressable="false"/>
        <EntitySet Name="Reports" EntityType="M.Derived">
          <Annotation Term="Org.OData.Capabilities.V1.FilterRestrictions">
            <Record><PropertyValue Property="RequiresFilter" Bool="true"/></Record>
          </Annotation>
        </EntitySet>
        <Singleton Name="Me" Type="M.Derived"/>
      </EntityContainer>
      <Annotations Target="M.Container/Restricted">
        <Annotation Term="Capabilities.FilterRestrictions">
          <Record>
            <PropertyValue Property="NonFilterableProperties">
              <Collection><PropertyPath>ModifiedAt</PropertyPath></Collection>
            </PropertyValue>
          </Record>
        </Annotation>
      </Annotations>
    </Schema>
  </edmx:DataServices>
</edmx:Edmx>
